"""Speed and memory, each as a ratio within one run. `make bench` runs them, and docs/speed.md has the figures."""
