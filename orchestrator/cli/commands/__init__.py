"""The commands' arguments, options and help.

`orch --help` loads all of these, so they import only Typer. Each command imports its implementation when it runs.
"""
