"""Outcomes: what the tool said, what the agent claimed, what the world shows and who did it, as four facts."""
