"""The turn loop, and a driver for each way to reach an agent."""
