"""Real runs that are struck at a random moment, and one long soak. `make chaos` runs them; see docs/chaos.md."""
