"""`orch draft`: propose files, with a model or from evidence, and offer only what orch has checked.

A draft has one of three sources, and each ends in a `Drafted` record of file changes:

- A model (`drafting`, `loop`, `stages`) completes the contract, fills the world or writes scenarios.
- An exported definition of tools (`definitions`) is matched with the repo's code.
- A stored trial (`from_run`) is replayed and becomes a scenario.

No source is trusted to be right. A proposal is held as text in memory, and goes through the same loader, gate or proof
as a file that the user wrote. The user then sees a diff, and `changes` writes it only onto the text that was shown.

A model's proposal runs before anyone has read it, and what the model reads goes to its provider. So `allowlist` limits
what it may write, `repo_files` limits what it may read, and `secrets` cleans all that it is told.
"""
