"""Proves scenarios, and grades what happened on a lease against them."""
