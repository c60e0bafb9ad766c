"""Replaces each `${name}` in what the user wrote.

This is the only substitution, and it makes one pass. A value is never expanded again, so a tool's result that happens
to hold `${…}` stays as it is. It works on parsed data and not on the file's text, so a value cannot change the YAML
around it. A reference that is a whole string keeps its value's type. One inside SQL, a shell command or a pattern is
quoted for that language.

Vars and dates are known as a file is read, but a world's address or a saved result exists only in a lease. A scope
lists such names under `later` and leaves their references as written. That lets a misspelt name be reported before
anything is built.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from orchestrator.errors import InputError
from orchestrator.formats.quoting import as_text
from orchestrator.values import parsed
from orchestrator.wording import show, suggest

from .document import Fields, Items, Place, places_in

Quote = Callable[[str, Any], str]
"""Takes the text so far and a value, and returns the value as it must be written at that point."""
_REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)(\}?)")
_DATE = re.compile(r"(today|now)((?:\s*[-+]\s*\d{1,6}[smhdw])*)")
UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class _NoValueYet(Exception):
    """The name is valid, but has no value until there is a lease."""


@dataclass(frozen=True)
class Scope:
    """The names that `${…}` may use, with their values."""

    now: datetime
    """The instant at which a lease starts, so that a proof and its trials agree on it."""
    values: Mapping[str, Any] = field(default_factory=dict)
    later: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    """Names that get a value in a lease, with their fields where those are known. `*` stands for any name."""
    defaults: Mapping[str, tuple[Any, Place]] = field(default_factory=dict)
    """The contract's vars as they were written."""
    knows: str = "a var, a case's column, a saved result, a world or a date"
    """How an error describes the names that may be used."""
    world: str | None = None
    """The world that a step or a check acts on unless it names another."""
    backslashed: frozenset[str] = frozenset()
    """The worlds in whose SQL a backslash is an escape."""

    def plus(self, values: Mapping[str, Any]) -> "Scope":
        """Return a scope that also has these values."""
        return replace(self, values={**self.values, **values})

    def expecting(self, names: Mapping[str, Sequence[str] | None]) -> "Scope":
        """Return a scope that also accepts these names, which get their values in a lease."""
        return replace(self, later={**self.later, **names})

    def with_vars(self, variables: Mapping[str, Any], place: Place) -> "Scope":
        """Return a scope that also has these vars, each of which may use the dates and the vars before it.

        If a var overrides one of the contract's defaults, the defaults after that one are expanded again, so that those
        which use it follow the new value.
        """
        scope = replace(self, later={}, knows="an earlier var or a date, which is all that a var can use")
        defaults = dict(self.defaults)
        places = places_in(variables)
        for name, value in variables.items():
            scope = scope.plus({name: scope.expand(value, places.get(name, place))})
            if name not in defaults:
                continue
            names = list(defaults)
            for following in names[names.index(name) + 1 :]:
                default, default_place = defaults[following]
                scope = scope.plus({following: scope.expand(default, default_place)})
            del defaults[name]
        return replace(self, values=scope.values)

    def with_defaults(self, variables: Mapping[str, Any], place: Place) -> "Scope":
        """Return a scope that has the contract's vars, which a scenario may override."""
        places = places_in(variables)
        defaults = {name: (value, places.get(name, place)) for name, value in variables.items()}
        return replace(self.with_vars(variables, place), defaults=defaults)

    def expand(self, data: Any, place: Place, quoting: Mapping[str, Quote] = {}, quote: Quote | None = None) -> Any:
        """Return a copy of `data` with every reference replaced.

        `quoting` says how to quote under the keys, or dotted paths, of a mapping. `quote` says so for text or a list.
        """
        if isinstance(data, dict):
            return self._expand_mapping(data, place, quoting)
        if isinstance(data, list):
            places = places_in(data)
            items = [self.expand(item, places.get(index, place), quote=quote) for index, item in enumerate(data)]
            return Items(items, places)
        if isinstance(data, str):
            return self._expand_text(data, place, quote)
        return data

    def _expand_mapping(self, data: dict[str, Any], place: Place, quoting: Mapping[str, Quote]) -> Fields:
        values = {}
        places = {}
        for key, item in data.items():
            key_place = places_in(data).get(key, place)
            name = self._expand_text(key, key_place, as_text)
            inner = {path.partition(".")[2]: quote for path, quote in quoting.items() if path.startswith(f"{key}.")}
            values[name] = self.expand(item, key_place, inner, quoting.get(key))
            places[name] = key_place
        return Fields(values, places)

    def _expand_text(self, text: str, place: Place, quote: Quote | None) -> Any:
        done = ""
        position = 0
        for match in _REFERENCE.finditer(text):
            done += text[position : match.start()]
            position = match.end()
            if match[0] == "$${":
                done += "${"
                continue
            name, closing_brace = match.groups()
            if not closing_brace:
                raise place.error(f"{match[0][:40]} has no closing }}. For the literal text, write $${{")
            try:
                value = self._lookup(name.strip(), place)
            except _NoValueYet:
                done += match[0]
                continue
            if match[0] == text and quote is None:
                return value
            try:
                done += (quote or as_text)(done, value)
            except ValueError as error:
                raise place.error(f"the value of {match[0]} {error}") from None
        return done + text[position:]

    def _lookup(self, name: str, place: Place) -> Any:
        if name in self.values:
            return self.values[name]
        date = _DATE.fullmatch(name)
        if date:
            return self._date(date[1], date[2], place)
        head, *path = re.sub(r"\[(-?\d+)\]", r".\1", name).split(".")  # rows[0].id is rows.0.id
        if head in self.values:
            return _follow_path(self.values[head], path, name, place)
        if head not in self.later and "*" not in self.later:
            raise self._unknown_name(name, head, place)
        placeholders = self.later.get(head)
        placeholder = path[0] if path else ""
        if placeholders is not None and placeholder not in placeholders:
            raise place.error(f"${{{name}}}: {head} has no such placeholder. {suggest(placeholder, placeholders)}")
        raise _NoValueYet

    def _unknown_name(self, name: str, head: str, place: Place) -> InputError:
        if re.match(r"(today|now)\s*[-+]", name):
            return place.error(f"${{{name}}}: a date moves by a number and s, m, h, d or w, as in ${{today-31d}}")
        known = [*self.values, *self.later, "today", "now"]
        return place.error(
            f"${{{name}}} is not {self.knows}. {suggest(head, known)} For the literal text, write $${{{name}}}."
        )

    def _date(self, base: str, offsets: str, place: Place) -> str:
        instant = self.now
        try:
            for amount, unit in re.findall(r"([-+]\d+)(\w)", re.sub(r"\s", "", offsets)):
                if base == "today" and unit not in "dw":
                    raise place.error(f"${{today}} moves by days (d) or weeks (w), not by {UNITS[unit]}")
                instant += timedelta(**{UNITS[unit]: int(amount)})
        except OverflowError:
            raise place.error(f"${{{base}{offsets}}} is outside the calendar") from None
        if base == "today":
            return instant.date().isoformat()
        return instant.replace(tzinfo=None).isoformat(" ", "seconds")


def _follow_path(value: Any, path: list[str], name: str, place: Place) -> Any:
    """Return the part of a value that the keys and indexes of the reference `name` lead to."""
    for part in path:
        value = parsed(value)
        if isinstance(value, Mapping) and part in value:
            value = value[part]
        elif isinstance(value, list) and _is_index(part, len(value)):
            value = value[int(part)]
        else:
            message = f"${{{name}}}: there is no {part} in {show(value)}."
            if isinstance(value, Mapping):
                message += f" {suggest(part, map(str, value))}"
            raise place.error(message)
    return value


def _is_index(text: str, length: int) -> bool:
    return bool(re.fullmatch(r"-?\d{1,9}", text)) and -length <= int(text) < length
