"""The `mcp` kind."""
