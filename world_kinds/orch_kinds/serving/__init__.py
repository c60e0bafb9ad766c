"""What the kinds that run a service share: starting it, and speaking HTTP to it."""
