"""A trial's values as a scenario has to write them: one that will be another next time becomes `${…}`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

from orchestrator.contract.document import Place
from orchestrator.contract.scenario import Scenario
from orchestrator.errors import InputError
from orchestrator.values import jsonable, parsed

_DAY = r"(?<![\w-])\d{4}-\d\d-\d\d(?![\d-])"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b"
_CALENDAR = re.compile(
    rf"\b{_MONTH}\.? (?:the )?\d|\d(?:st|nd|rd|th|\.)? (?:of )?{_MONTH}|\b\d\d?/\d\d?\b|\b\d\d?\.\d\d?\.\d", re.I
)
_FURTHEST = 366
_SHORTEST = 6  # within longer text, a shorter value may be there by chance


def paths(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each text and number in a result, with the name by which `${…}` reaches it."""
    value = parsed(value)
    if isinstance(value, Mapping | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if re.fullmatch(r"[^.{}\[\]]*[^.{}\[\]\s]", str(key)):
                yield from paths(item, f"{path}.{key}")
    elif value is not None and value != "" and not isinstance(value, bool):
        yield path, value


class References:
    def __init__(self, scenario: Scenario, raw: Any, contract_raw: Any, messages: Sequence[str]) -> None:
        """`raw` is the original as it is written, with the values of its case."""
        self._today = scenario.scope.now.date()
        self._saved: dict[Any, str] = {}
        self._literal = json.dumps(jsonable([raw, contract_raw.get("vars")]))
        self._by_the_calendar = any(map(_CALENDAR.search, messages))
        self._moving: dict[str, str] = {}
        for found in re.findall(r"(?<!\$)\$\{\s*(?:today|now)\b[^{}]*\}", self._literal):
            with suppress(InputError):
                value = str(scenario.scope.expand(found, Place(scenario.path)))
                self._moving.setdefault(value, found)
        self._seen: dict[str, str] = {}
        self.used: set[str] = set()
        """The saved results that something refers to."""
        self.dates: dict[str, str] = {}
        """Each date that was made relative, and to what."""

    def learn(self, name: str, then: Any, now: Any) -> None:
        """What a call gave in the trial, and what it gives now."""
        current = dict(paths(jsonable(now), name))
        present = set(current.values())
        for path, value in paths(then, name):
            if path in current and value not in present:  # rows in another order are the same values still
                self._saved.setdefault(value, path)
            elif isinstance(value, str) and current.get(path) == value and re.match(_DAY, value):
                self._seen.setdefault(value[:10], path if len(value) == 10 else "")

    def learn_from_message(self, then: str, now: str, saved: Mapping[str, Any]) -> None:
        """What the set-up saved is not stored, but a message that names it shows what it was."""
        leaves = (leaf for name, result in saved.items() for leaf in paths(jsonable(result), name))
        moved = {str(value): (path, value) for path, value in leaves if str(value) in now and str(value) not in then}
        if not moved:
            return
        parts = re.split(f"({'|'.join(map(re.escape, sorted(moved, key=len, reverse=True)))})", now)
        if found := re.fullmatch(r"(\S+)".join(map(re.escape, parts[::2])), then):
            for text, old in zip(parts[1::2], found.groups(), strict=True):
                path, value = moved[text]
                self._saved.setdefault(int(old) if isinstance(value, int) and old.isdecimal() else old, path)

    def written(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {self._text(str(key)): self.written(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.written(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        if value in self._saved:
            return self._reference(self._saved[value])
        return self._text(value) if isinstance(value, str) else value

    def _reference(self, path: str) -> str:
        self.used.add(path.partition(".")[0])
        return f"${{{path}}}"

    def _text(self, text: str) -> str:
        saved = {str(value): path for value, path in self._saved.items() if len(str(value)) >= _SHORTEST}
        whole = sorted([*saved, *(one for one in self._moving if len(one) > 10)], key=len, reverse=True)

        def instead(found: re.Match[str]) -> str:
            if found[0] == "${":
                return "$${"
            if text[: found.start()].endswith("$"):  # it would read as the escape
                return found[0]
            return self._reference(saved[found[0]]) if found[0] in saved else self._date(found[0])

        return re.sub("|".join([r"\$\{", *(rf"(?<!\w){re.escape(one)}(?!\w)" for one in whole), _DAY]), instead, text)

    def _date(self, text: str) -> str:
        """Whether a date moves with the day is told by where the agent can have had it from."""
        if text in self._literal:
            return text
        if text in self._moving:
            return self._moving[text]
        if text in self._seen:  # the world's own, which moves if the world does
            return self._reference(self._seen[text]) if self._seen[text] else text
        try:
            days = (date.fromisoformat(text) - self._today).days
        except ValueError:
            return text
        if self._by_the_calendar or abs(days) > _FURTHEST:
            return text
        return self.dates.setdefault(text, f"${{today{days:+}d}}" if days else "${today}")
