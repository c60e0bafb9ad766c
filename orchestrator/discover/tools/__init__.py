"""Finds the tools, settles which of them are this agent's, and writes how the contract reaches each."""
