"""The model gateway: a route of the sandbox that answers as a provider would, from a script, a recording or live."""
