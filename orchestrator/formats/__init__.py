"""One reader for each format: text, CSV, YAML and JSON, JSON Schema, SQL and regular expressions."""
