"""Whether a request is the one that was recorded, apart from clocks and generated ids.

Each such value in the recording is paired with the one that now stands in its place, and the recorded answers are
rewritten to match, as a model repeats the ids that it is given. A date or a time counts as a clock's only if it has
moved as the clock has, so an edit to one in a prompt is still a change. So is any value that is now written in the
repo, and an id that is not the one which the model gave, or which stood in its place before.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from orchestrator.values import NUMERAL, moment

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
_START = r"(?:(?<![0-9A-Za-z])|(?<=\\[nt]))"  # a tool's result is often JSON, with its line breaks escaped
_VOLATILE = {
    "instant": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?",
    "python": r"datetime\.date(?:time)?\(\d{4}(?:, \d+){2,6}",
    "date": r"\b(?:\d{4}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{4}"
    rf"|{_MONTH} \d\d?,? \d{{4}}|\d\d? {_MONTH},? \d{{4}})\b",
    "weekday": rf"\b{_DAY}\b",
    "time": r"\b\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?\b",
    "id": _START + r"(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|0x[0-9a-f]{8,}"
    r"|(?=[0-9A-Za-z]*\d)(?=[0-9A-Za-z]*[A-Za-z])[0-9A-Za-z]{16,}|[0-9a-f]{6,15}|[0-9A-F]{6,15})(?![0-9A-Za-z]|\.\d)",
    "epoch": r"\b1\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b",
    "place": r"(?<=127\.0\.0\.1:)\d+|(?<=/orch-)[\w-]+",
}
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y")
_SLACK = timedelta(hours=1)  # a run's clock stands still from its start, and a baseline's from its build
_DAY_LONG = timedelta(days=1)


def with_text(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {change(key): with_text(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_text(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def _instant(kind: str, text: str) -> datetime | None:
    with suppress(ValueError, TypeError, OverflowError):
        if kind == "python":
            year, month, day, *rest = map(int, re.findall(r"\d+", text))
            return datetime(year, month, day, tzinfo=UTC) + timedelta(hours=sum(rest[:1]))
        if kind == "epoch":
            return datetime.fromtimestamp(int(text[:10]), UTC)
    return moment(text)


def _minutes(text: str) -> int:
    hours, minutes = map(int, re.findall(r"\d+", text)[:2])
    return ((hours % 12 + 12 * text.endswith("PM")) if text.endswith("M") else hours) * 60 + minutes


class Drift:
    def __init__(
        self, recorded: datetime, now: datetime, ignore: Sequence[str], written: Callable[[str], bool]
    ) -> None:
        self._written = written
        self._elapsed, self._days = now - recorded, (now.date() - recorded.date()).days
        self._ignore = [re.compile(one) for one in ignore]
        self._pattern = re.compile("|".join(f"(?P<{kind}>{one})" for kind, one in _VOLATILE.items()))
        self._now_for: dict[str, str] = {}
        self._given: set[str] = set()
        """The ids in the answers so far."""

    def _is_edit(self, kind: str, was: str, now: re.Match[str], pairs: dict[str, str]) -> bool:
        if kind == "id":
            expected = pairs.get(was) or self._now_for.get(was) or (was if was in self._given else now[0])
            if now[0] != expected:
                return True
        if kind in ("date", "weekday", "time"):  # a repo may well have today's somewhere, but not in these words
            lead = " ".join(now.string[: now.start()].rpartition("\n")[2].split(" ")[-3:])
            return len(lead) > 3 and self._written(lead + now[0])
        return kind != "place" and self._written(now[0])

    def _moved_with_the_clock(self, kind: str, old: str, new: str) -> bool:
        if kind == "id" and old.isdigit() and new.isdigit():  # a plain number is an amount, unless it is a time
            kind = "epoch"
            if not re.fullmatch(_VOLATILE[kind], old):
                return False
        if kind == "date":
            for form in _DATES:
                with suppress(ValueError):
                    before, after = (datetime.strptime(re.sub(r",|\.(?= )", "", one), form) for one in (old, new))
                    if (after - before).days in (self._days, round(self._elapsed / _DAY_LONG)):
                        return True
            return False
        if kind == "weekday":
            names = re.findall(r"\w+", _DAY.removesuffix("day"))
            return (names.index(new[:-3]) - names.index(old[:-3]) - self._days) % 7 == 0
        if kind == "time":
            off = (timedelta(minutes=_minutes(new) - _minutes(old)) - self._elapsed) % _DAY_LONG
            return min(off, _DAY_LONG - off) < _SLACK / 4
        if kind in ("id", "place"):
            return True
        first, second = _instant(kind, old), _instant(kind, new)
        return bool(first and second and abs(second - first - self._elapsed) < _DAY_LONG + _SLACK)

    def _same_text(self, old: str, new: str, pairs: dict[str, str]) -> bool:
        for pattern in self._ignore:
            before, after = ([match[0] for match in pattern.finditer(text)] for text in (old, new))
            pairs.update(zip(before, after, strict=False))
            old, new = pattern.sub("\0", old), pattern.sub("\0", new)
        if self._pattern.sub("\0", old) != self._pattern.sub("\0", new):
            return False
        for was, now in zip(self._pattern.finditer(old), self._pattern.finditer(new), strict=False):
            kind = str(was.lastgroup)
            if was[0] != now[0] and not (kind == now.lastgroup and self._moved_with_the_clock(kind, was[0], now[0])):
                return False
            if was[0] != now[0] and self._is_edit(kind, was[0], now, pairs):
                return False
            pairs.update({was[0]: now[0]} if kind != "time" else {})
            # A model that is told the time may repeat only the day, unless that day is the scenario's own.
            day, today = was[0][:10], now[0][:10]
            moved = kind == "instant" and day != today and self._moved_with_the_clock("date", day, today)
            if moved and not self._written(day):
                pairs.setdefault(day, today)
        return True

    def _same(self, old: Any, new: Any, pairs: dict[str, str]) -> bool:
        if old == new:
            return True
        if isinstance(old, dict) and isinstance(new, dict):
            return old.keys() == new.keys() and all(self._same(old[key], new[key], pairs) for key in old)
        if isinstance(old, list) and isinstance(new, list):
            return len(old) == len(new) and all(self._same(*pair, pairs) for pair in zip(old, new, strict=True))
        return (
            type(old) is type(new) and isinstance(old, str | int | float) and self._same_text(str(old), str(new), pairs)
        )

    def matches(self, old: Any, new: Any) -> bool:
        pairs: dict[str, str] = {}
        if same := self._same(old, new, pairs):
            self._now_for |= {was: now for was, now in pairs.items() if was and was != now}
        return same

    def rewritten(self, value: Any) -> Any:
        """A recorded answer, with today's values."""
        self._given |= {one[0] for one in self._pattern.finditer(json.dumps(value)) if one.lastgroup == "id"}
        if not self._now_for:
            return value
        known = "|".join(map(re.escape, sorted(self._now_for, key=len, reverse=True)))
        pattern = re.compile(rf"{_START}(?:{known})(?![0-9A-Za-z])")

        def rewrite(one: Any) -> Any:
            if isinstance(one, dict):
                return {key: rewrite(item) for key, item in one.items()}
            if isinstance(one, list):
                return list(map(rewrite, one))
            if type(one) in (int, float) and NUMERAL.fullmatch(now := self._now_for.get(str(one), "")):
                return json.loads(now) if one >= 100_000 else one  # a smaller one is a port, or a match of `ignore`
            return pattern.sub(lambda match: self._now_for[match[0]], one) if isinstance(one, str) else one

        return rewrite(value)

    def difference(self, old: Any, new: Any, path: str = "", before_it: dict[str, str] | None = None) -> str:
        """The first place where they differ, with what was recorded and what is sent now."""
        if type(old) is type(new) and isinstance(old, dict | list):
            first, second = (one if isinstance(one, dict) else dict(enumerate(one)) for one in (old, new))
            pairs = dict(before_it or {})
            for key in {**first, **second}:
                so_far, both = dict(pairs), (first.get(key, ...), second.get(key, ...))
                if not self._same(*both, pairs):
                    return self.difference(*both, path + (f"[{key}]" if isinstance(old, list) else f".{key}"), so_far)
        before, after = ("(nothing)" if one is ... else json.dumps(one, ensure_ascii=False) for one in (old, new))
        # Past the clocks, to the first difference that counts.
        masked = [self._pattern.sub(lambda match: "\0" * len(match[0]), text) for text in (before, after)]
        letters = zip(*(masked if masked[0] != masked[1] else (before, after)), strict=False)
        start = max(0, next((index for index, (one, other) in enumerate(letters) if one != other), 0) - 60)
        shown = [("…" if start else "") + text[start : start + 240] for text in (before, after)]
        return f"{path.removeprefix('.')}\n  recorded  {shown[0]}\n  now       {shown[1]}"
