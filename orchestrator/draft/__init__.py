"""`orch draft`: files are proposed, by a model or from evidence, and only what orch has checked is offered."""
