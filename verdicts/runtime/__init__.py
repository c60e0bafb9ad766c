"""The modules that are copied into every generated repo."""
