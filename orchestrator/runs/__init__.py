"""Stored runs: storing, resuming, merging, regrading and statistics."""
