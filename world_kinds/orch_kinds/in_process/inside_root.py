"""The object that `entry` names, as collections that can be listed and refilled."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping
from typing import Any

from .inside_making import hints
from .inside_objects import assign, discard, fields, is_list

Items = list[tuple[Any, Any]]
_gathered: dict[str, Any] = {}  # the mapping, where the contract names each collection by itself


def shape_of(value: Any) -> str:
    if isinstance(value, Mapping):
        return "mapping"
    if is_list(value):
        return "list"
    return "single"


def items_of(name: str, value: Any) -> Items:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, (set, frozenset)):  # its own order could change, which would count as a move
        return [(None, item) for item in sorted(value, key=repr)]
    return [(None, item) for item in list(value)] if is_list(value) else [(name, value)]


class Root:
    def __init__(self, agent: Any, entry: str | dict[str, str]) -> None:
        self._parts = entry if isinstance(entry, dict) else {}
        entry = entry if isinstance(entry, str) else f"{__name__}:_gathered"
        self._agent, self._entry = agent, entry
        _gathered.update({name: agent.find(part) for name, part in self._parts.items()})
        self._name = entry.replace(":", ".").rpartition(".")[2]
        found = agent.find(entry)
        self._is_loaded = callable(found)
        self._state = found() if self._is_loaded else found
        if inspect.isawaitable(self._state):
            self._state = agent.finish(self._state)
        if fields(self._state) is None and not is_list(self._state):
            raise TypeError(
                f"it gives a {type(self._state).__name__}, not a mapping of collections such as "
                '{"orders": {"o-1": {...}}}'
            )
        # A loader may hand out its module's variables, which a tool can then bind to something new.
        self._module = sys.modules[entry.partition(":")[0]]
        self._variables: dict[Any, tuple[str, Any]] = {}
        if self._is_loaded:
            names = {id(value): name for name, value in vars(self._module).items()}
            for name, value in {None: self._state, **(fields(self._state) or {})}.items():
                if id(value) in names and isinstance(value, (dict, list, set)):
                    self._variables[name] = names[id(value)], value
        agent.provide(self._state)

    def _follow(self) -> None:
        _gathered.update({name: self._agent.find(part) for name, part in self._parts.items()})
        state = self._state if self._is_loaded else self._agent.find(self._entry)
        for name, (variable, was) in list(self._variables.items()):
            now = getattr(self._module, variable, was)
            if now is not was:
                self._variables[name] = variable, now
                if name is None:
                    state = now
                else:
                    assign(state, name, now)
        if state is not self._state:
            self._state = state
            self._agent.provide(state)

    def members(self) -> dict[str, Any]:
        self._follow()
        if is_list(self._state):
            return {self._name: self._state}
        return {str(name): value for name, value in (fields(self._state) or {}).items() if not callable(value)}

    def _key(self, name: str) -> Any:
        return next((key for key in fields(self._state) or () if str(key) == name), name)

    def hint(self, name: str) -> Any:
        return hints(type(self._state)).get(name)

    def remove(self, name: str) -> None:
        discard(self._state, self._key(name))

    def fill(self, name: str, shape: str, items: Items) -> None:
        """Replace a collection's items, in place if possible, as the repo's code may hold it under other names."""
        live: Any = self.members().get(name)
        values = [value for _, value in items]
        if shape == "single":
            assign(self._state, self._key(name), values[0])
        elif shape != shape_of(live) or not hasattr(live, "clear"):
            kind = type(live) if is_list(live) else list
            assign(self._state, self._key(name), dict(items) if shape == "mapping" else kind(values))
        else:
            live.clear()
            if shape == "mapping":
                for key, value in items:
                    live[key] = value
            elif isinstance(live, set):
                live.update(values)
            else:
                live.extend(values)
