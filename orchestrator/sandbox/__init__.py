"""Sandboxes: how one is prepared, launched, spoken to and destroyed."""
