"""Finds what takes the user's message, and writes the likeliest of those as the contract's agents."""
