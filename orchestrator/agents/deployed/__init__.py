"""Agents that are already deployed. What they say and report is graded, and no state is."""
