"""Slots and their leases: live worlds, the worker, the recorder and steps."""
