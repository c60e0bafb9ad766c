"""Real runs that are disrupted at a random moment, and one long soak. `make chaos` runs them; see docs/chaos.md."""
