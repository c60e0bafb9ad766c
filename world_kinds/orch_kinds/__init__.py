"""The built-in world kinds."""
