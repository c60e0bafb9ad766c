"""The plain records that pass between the stages, and between the core and its plugins."""
