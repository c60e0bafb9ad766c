"""The `in_process` kind."""
