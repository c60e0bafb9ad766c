"""`${name}`: the one substitution. It runs once over what the user wrote, so a value is never expanded again."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from orchestrator.formats.quoting import as_text
from orchestrator.values import parsed
from orchestrator.wording import show, suggest

from .document import Fields, Items, Place

Quote = Callable[[str, Any], str]
_REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)(\}?)")
_DATE = re.compile(r"(today|now)((?:\s*[-+]\s*\d{1,6}[smhdw])*)")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class _Later(Exception):
    """The name is valid, but has no value until there is a lease."""


@dataclass(frozen=True)
class Scope:
    now: datetime
    """One instant for the whole run, so that a proof and its trials agree on it."""
    values: Mapping[str, Any] = field(default_factory=dict)
    later: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    """Names that get a value in a lease, with their fields where those are known. `*` stands for any name."""
    defaults: Mapping[str, tuple[Any, Place]] = field(default_factory=dict)
    """The contract's vars as they were written."""
    knows: str = "a var, a case's column, a saved result, a world or a date"
    world: str | None = None
    """The one that a step or a check acts on unless it names another."""
    backslashed: frozenset[str] = frozenset()
    """The worlds in whose SQL a backslash is an escape."""

    def plus(self, values: Mapping[str, Any]) -> "Scope":
        return replace(self, values={**self.values, **values})

    def expecting(self, names: Mapping[str, Sequence[str] | None]) -> "Scope":
        return replace(self, later={**self.later, **names})

    def with_vars(self, variables: Mapping[str, Any], place: Place) -> "Scope":
        """Each var may use the dates and the vars before it. A default that uses an overridden var follows it."""
        scope = replace(self, later={}, knows="an earlier var or a date, which is all that a var can use")
        written = dict(self.defaults)
        for name, value in variables.items():
            at = getattr(variables, "places", {}).get(name, place)
            scope = scope.plus({name: scope.expand(value, at)})
            if name in written:
                for other in list(written)[list(written).index(name) + 1 :]:
                    scope = scope.plus({other: scope.expand(*written[other])})
                del written[name]
        return replace(self, values=scope.values)

    def with_defaults(self, variables: Mapping[str, Any], place: Place) -> "Scope":
        places = getattr(variables, "places", {})
        defaults = {name: (value, places.get(name, place)) for name, value in variables.items()}
        return replace(self.with_vars(variables, place), defaults=defaults)

    def expand(self, data: Any, place: Place, quoting: Mapping[str, Quote] = {}, quote: Quote | None = None) -> Any:
        """A copy of `data` with every reference replaced. `quoting` applies to the keys of `data` that it names."""
        places = getattr(data, "places", {})
        if isinstance(data, dict):
            fields = Fields()
            fields.places = {}
            for key, item in data.items():
                at = places.get(key, place)
                name = self._text(key, at, as_text)
                inner = {path.partition(".")[2]: q for path, q in quoting.items() if path.startswith(f"{key}.")}
                fields[name], fields.places[name] = self.expand(item, at, inner, quoting.get(key)), at
            return fields
        if isinstance(data, list):
            items = Items(self.expand(item, places.get(i, place), quote=quote) for i, item in enumerate(data))
            items.places = places
            return items
        return self._text(data, place, quote) if isinstance(data, str) else data

    def _text(self, text: str, place: Place, quote: Quote | None) -> Any:
        done, position = "", 0
        for match in _REFERENCE.finditer(text):
            done += text[position : match.start()]
            position = match.end()
            if match[0] == "$${":
                done += "${"
                continue
            if not match[2]:
                raise place.error(f"{match[0][:40]} has no closing }}. For the literal text, write $${{")
            try:
                value = self._lookup(match[1].strip(), place)
            except _Later:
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
        if date := _DATE.fullmatch(name):
            return self._date(date[1], date[2], place)
        head, *path = re.sub(r"\[(-?\d+)\]", r".\1", name).split(".")
        if head not in self.values:
            if head not in self.later and "*" not in self.later:
                known = [*self.values, *self.later, "today", "now"]
                if re.match(r"(today|now)\s*[-+]", name):
                    raise place.error(
                        f"${{{name}}}: a date moves by a number and s, m, h, d or w, as in ${{today-31d}}"
                    )
                raise place.error(
                    f"${{{name}}} is not {self.knows}. {suggest(head, known)} For the literal text, write $${{{name}}}."
                )
            fields = self.later.get(head)
            if fields is not None and "".join(path[:1]) not in fields:
                raise place.error(f"${{{name}}}: {head} has no such placeholder. {suggest(''.join(path[:1]), fields)}")
            raise _Later
        value = self.values[head]
        for part in path:
            value = parsed(value)
            if isinstance(value, Mapping) and part in value:
                value = value[part]
            elif isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", part) and -len(value) <= int(part) < len(value):
                value = value[int(part)]
            else:
                hint = f" {suggest(part, map(str, value))}" if isinstance(value, Mapping) else ""
                raise place.error(f"${{{name}}}: there is no {part} in {show(value)}.{hint}")
        return value

    def _date(self, base: str, offsets: str, place: Place) -> str:
        instant = self.now
        try:
            for amount, unit in re.findall(r"([-+]\d+)(\w)", re.sub(r"\s", "", offsets)):
                if base == "today" and unit not in "dw":
                    raise place.error(f"${{today}} moves by days (d) or weeks (w), not by {_UNITS[unit]}")
                instant += timedelta(**{_UNITS[unit]: int(amount)})
        except OverflowError:
            raise place.error(f"${{{base}{offsets}}} is outside the calendar") from None
        return instant.date().isoformat() if base == "today" else instant.replace(tzinfo=None).isoformat(" ", "seconds")
