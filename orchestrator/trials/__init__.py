"""One trial: which there are, the phases of each, and what it tells as it goes."""
