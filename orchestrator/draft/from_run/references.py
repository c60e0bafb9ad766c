"""Write a trial's values as a scenario needs them: a value that will differ next time becomes a `${…}` reference."""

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
# A day that is named by the calendar, as in "March 3", "3rd of March", "3/14" or "14.3.2026".
_CALENDAR = re.compile(
    rf"\b{_MONTH}\.? (?:the )?\d|\d(?:st|nd|rd|th|\.)? (?:of )?{_MONTH}|\b\d\d?/\d\d?\b|\b\d\d?\.\d\d?\.\d", re.I
)
_RELATIVE_TIME = re.compile(r"(?<!\$)\$\{\s*(?:today|now)\b[^{}]*\}")
_USABLE_KEY = re.compile(r"[^.{}\[\]]*[^.{}\[\]\s]")
_DAY_LENGTH = len("2026-01-31")
_MAX_RELATIVE_DAYS = 366
_SHORTEST_IN_TEXT = 6  # within longer text, a shorter value may be there by chance


def leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Yield each text and number in a result, after the path by which `${…}` reaches it."""
    value = parsed(value)
    if isinstance(value, list):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, item in value.items():
            if _USABLE_KEY.fullmatch(str(key)):
                yield from leaves(item, f"{path}.{key}")
    elif value is not None and value != "" and not isinstance(value, bool):
        yield path, value


class References:
    """Learns where a trial's values came from, and replaces them with references to those places."""

    def __init__(self, scenario: Scenario, raw: Any, contract_raw: Any, messages: Sequence[str]) -> None:
        """`raw` is the original scenario as it is written, with the values of its case."""
        self._today = scenario.scope.now.date()
        self._written_text = json.dumps(jsonable([raw, contract_raw.get("vars")]))
        self._user_names_days = any(_CALENDAR.search(message) for message in messages)
        self._relative_times = _relative_times(self._written_text, scenario)
        self._varying_values: dict[Any, str] = {}
        """The path to each value of the trial that was another in the replay."""
        self._days_in_results: dict[str, str] = {}
        """The path to each day that a tool gave both times. It is empty if the day was only the start of a text."""
        self.used_names: set[str] = set()
        """The saved results that something refers to."""
        self.guessed_days: dict[str, str] = {}
        """Each day that was made relative to today on a guess, and its expression."""

    def learn_from_call(self, name: str, in_trial: Any, in_replay: Any) -> None:
        """Compare the two results of a call, which the solution saves as `name`."""
        replayed = dict(leaves(jsonable(in_replay), name))
        replayed_values = set(replayed.values())  # rows in another order still have the same values
        for path, value in leaves(in_trial, name):
            if path in replayed and value not in replayed_values:
                self._varying_values.setdefault(value, path)
            elif isinstance(value, str) and replayed.get(path) == value and re.match(_DAY, value):
                day = value[:_DAY_LENGTH]
                self._days_in_results.setdefault(day, path if value == day else "")

    def learn_from_message(self, in_trial: str, in_replay: str, saved: Mapping[str, Any]) -> None:
        """Compare two versions of a message. A run does not store what its set-up saved, but a message may show it."""
        new_values = {}
        for name, result in saved.items():
            for path, value in leaves(jsonable(result), name):
                if str(value) in in_replay and str(value) not in in_trial:
                    new_values[str(value)] = (path, value)
        if not new_values:
            return

        # The text between the new values is the same in both versions, so the old values are in the gaps.
        any_new_value = "|".join(re.escape(text) for text in sorted(new_values, key=len, reverse=True))
        parts = re.split(f"({any_new_value})", in_replay)
        gaps = re.fullmatch(r"(\S+)".join(re.escape(fixed) for fixed in parts[::2]), in_trial)
        if not gaps:
            return
        for new_text, old_text in zip(parts[1::2], gaps.groups(), strict=True):
            path, value = new_values[new_text]
            is_number = isinstance(value, int) and old_text.isdecimal()
            self._varying_values.setdefault(int(old_text) if is_number else old_text, path)

    def rewrite(self, value: Any) -> Any:
        """Return a value of the trial as the scenario has to write it."""
        if isinstance(value, Mapping):
            return {self._rewrite_text(str(key)): self.rewrite(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.rewrite(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        if value in self._varying_values:
            return self._reference(self._varying_values[value])
        if isinstance(value, str):
            return self._rewrite_text(value)
        return value

    def _reference(self, path: str) -> str:
        self.used_names.add(path.partition(".")[0])
        return "${" + path + "}"

    def _rewrite_text(self, text: str) -> str:
        paths = {str(value): path for value, path in self._varying_values.items()}
        paths = {value: path for value, path in paths.items() if len(value) >= _SHORTEST_IN_TEXT}
        timestamps = [time for time in self._relative_times if len(time) > _DAY_LENGTH]
        longest_first = sorted([*paths, *timestamps], key=len, reverse=True)
        patterns = [r"\$\{", *(rf"(?<!\w){re.escape(value)}(?!\w)" for value in longest_first), _DAY]

        def replacement(found: re.Match[str]) -> str:
            if found[0] == "${":
                return "$${"
            if text[: found.start()].endswith("$"):
                return found[0]  # a reference here would read as the escape `$${`
            if found[0] in paths:
                return self._reference(paths[found[0]])
            return self._rewrite_date(found[0])

        return re.sub("|".join(patterns), replacement, text)

    def _rewrite_date(self, text: str) -> str:
        """Decide whether a date moves with the day of the run, by where the agent can have got it."""
        if text in self._written_text:
            return text
        if text in self._relative_times:
            return self._relative_times[text]
        if text in self._days_in_results:  # the world's own date, which moves if the world's does
            path = self._days_in_results[text]
            return self._reference(path) if path else text
        try:
            days = (date.fromisoformat(text) - self._today).days
        except ValueError:
            return text
        if self._user_names_days or abs(days) > _MAX_RELATIVE_DAYS:
            return text
        offset = f"{days:+}d" if days else ""
        self.guessed_days[text] = "${today" + offset + "}"
        return self.guessed_days[text]


def _relative_times(written_text: str, scenario: Scenario) -> dict[str, str]:
    """Return each `${today…}` and `${now…}` that is written, by the value that it had in the trial."""
    expressions: dict[str, str] = {}
    for expression in _RELATIVE_TIME.findall(written_text):
        with suppress(InputError):
            value = scenario.scope.expand(expression, Place(scenario.path))
            expressions.setdefault(str(value), expression)
    return expressions
