"""The built-in world kinds, and the SQL guard that they share."""
