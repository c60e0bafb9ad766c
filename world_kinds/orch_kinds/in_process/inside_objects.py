"""Reads and sets the parts of the repo's own objects, whichever way their classes keep them."""

from __future__ import annotations

import collections
import dataclasses
import enum
import json
import sys
import types
from collections.abc import Mapping
from typing import Any, Callable

LISTS = (list, tuple, set, frozenset, collections.deque)
_SCALARS = (type(None), bool, int, float, str)
_STANDARD_LIBRARY = getattr(collections, "__file__", "").rpartition("/collections/")[0] + "/"


def _is_standard(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return file is None or (file.startswith(_STANDARD_LIBRARY) and "-packages/" not in file)


def fields(value: Any) -> dict[Any, Any] | None:
    """Return the parts of a mapping or a record, and None for anything else."""
    kind = type(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return dict(zip(kind._fields, value))
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
    if isinstance(value, (*_SCALARS, *LISTS, enum.Enum, type, types.FunctionType)):
        return None
    if kind is not types.SimpleNamespace and _is_standard(kind):
        return None
    slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ()) if not name.startswith("__")]
    found = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    found.update(getattr(value, "__dict__", {}))
    found.update(getattr(value, "__pydantic_extra__", None) or {})
    found.pop("_sa_instance_state", None)
    return found if found or hasattr(value, "__dict__") else None


def assign(owner: Any, name: Any, value: Any) -> None:
    if isinstance(owner, Mapping):
        owner[name] = value  # type: ignore[index]
    else:
        object.__setattr__(owner, name, value)  # a frozen class too


def discard(owner: Any, name: Any) -> None:
    if isinstance(owner, Mapping):
        del owner[name]  # type: ignore[attr-defined]
    else:
        object.__delattr__(owner, name)


def is_list(value: Any) -> bool:
    return isinstance(value, LISTS) and not hasattr(type(value), "_fields")


def as_json(value: Any, plain: Callable[[Any], Any], above: tuple[int, ...] = ()) -> Any:
    if type(value) in _SCALARS:
        return value
    if id(value) in above:
        return "…"
    above += (id(value),)
    if is_list(value):
        items = [as_json(item, plain, above) for item in value]
        return sorted(items, key=repr) if isinstance(value, (set, frozenset)) else items
    parts = fields(value)
    if parts is None:
        shown = plain(value)
        # An address differs from one process to the next.
        return f"<{type(value).__name__}>" if isinstance(shown, str) and " at 0x" in shown else shown
    found = {}
    for key, item in parts.items():
        name = key if type(key) is str else str(as_json(key, plain))
        found[name if name not in found else repr(key)] = as_json(item, plain, above)
    return found


def same(first: Any, second: Any, plain: Callable[[Any], Any]) -> bool:
    texts = [json.dumps(as_json(value, plain), default=repr) for value in (first, second)]
    return type(first) is type(second) and texts[0] == texts[1]
