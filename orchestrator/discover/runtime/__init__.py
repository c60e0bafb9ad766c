"""Finds what the agent needs in order to run: its root, dependencies, Python, variables and model providers."""
