"""The files that users write: the contract, scenarios and seed data."""
