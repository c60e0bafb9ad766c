"""Grading: checks, the comparison with the solution, the proof of a scenario, and the verdict."""
