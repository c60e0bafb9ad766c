"""HTTP: one client, one server, and server-sent events."""
