"""The `http_tool` kind."""
