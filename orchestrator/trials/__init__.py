"""Runs agents on proved scenarios, stores each trial, and counts the verdicts."""
