"""Finds what the tools keep their data in, and writes a world for each such thing.

A database is found from the calls that connect to it (`connections`), with the help of a Compose file (`compose`).
`stores` groups the connections into worlds, `addresses` points the agent at each world, and `build_steps` says how
each is built. The repo's own web apps and MCP servers become worlds in `services`. Where there is no database, the
dicts, files and session state that the tools change become worlds in `in_process`.
"""
