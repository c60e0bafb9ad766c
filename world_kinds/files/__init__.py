"""The `files` kind."""
