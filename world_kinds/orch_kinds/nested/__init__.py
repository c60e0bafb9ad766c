"""Nested data as tables, for the kinds that have no schema to ask."""

from .collection import Collection, Item, Layout, Shape
from .store import Edit, NestedStore

__all__ = ["Collection", "Edit", "Item", "Layout", "NestedStore", "Shape"]
