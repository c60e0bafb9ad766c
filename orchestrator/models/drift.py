"""Decides whether a request is the one that was recorded, apart from clocks and generated ids.

Each such value in the recording is paired with the one that now stands in its place. The recorded answers are then
rewritten to match, because a model repeats the ids that it is given.

A real edit must not hide behind this. So a date or a time counts as a clock's only if it has moved as the clock has.
A value that is now written in the repo is a change, however it looks. So is an id other than the one that the model
gave, or than the one that stood in its place before.

A replay that has its recording's time and seed repeats all the chance that orch can seed. There, looking like an id is
not enough: `is_unseeded` must know the value for chance of another kind, such as a database's.
"""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from orchestrator.values import NUMERAL

from .ordering import with_sorted_keys
from .volatile import VOLATILE, WORD_START, ClockShift

_Pairs = dict[str, str]
"""Recorded values, each with the value that now stands in its place."""

_MASK = "\0"
_ABSENT = object()
_SMALLEST_REWRITTEN_NUMBER = 100_000  # a smaller one is a port or a match of `ignore`, and could be any count
_CONTEXT_BEFORE = 60
_EXCERPT_LENGTH = 240


class Drift:
    def __init__(
        self,
        shift: ClockShift,
        ignore: Sequence[str],
        is_in_repo: Callable[[str], bool],
        is_unseeded: Callable[[str], bool] | None = None,
    ) -> None:
        """`ignore` holds patterns for more text that may differ. `is_in_repo` finds text in the repo's own files."""
        self._shift = shift
        self._ignore = [re.compile(pattern) for pattern in ignore]
        self._is_in_repo = is_in_repo
        self._is_unseeded = is_unseeded
        self._volatile = re.compile(VOLATILE)
        self._replacements: _Pairs = {}
        """The pairs that differ, from the requests that have matched so far."""
        self._ids_from_model: set[str] = set()

    def matches(self, old: Any, new: Any) -> bool:
        """Return True if a request matches a recorded one, and then remember its values for `rewritten`."""
        pairs: _Pairs = {}
        if not self._same(old, new, pairs):
            return False
        self._replacements.update({was: now for was, now in pairs.items() if was and was != now})
        return True

    def _same(self, old: Any, new: Any, pairs: _Pairs) -> bool:
        """Compare two JSON values, and add the volatile values that are met on the way to `pairs`."""
        if old == new:
            return True
        if isinstance(old, dict) and isinstance(new, dict):
            return old.keys() == new.keys() and all(self._same(old[key], new[key], pairs) for key in old)
        if isinstance(old, list) and isinstance(new, list):
            return len(old) == len(new) and all(self._same(*items, pairs) for items in zip(old, new, strict=True))
        if type(old) is type(new) and isinstance(old, str | int | float):
            return self._same_in_any_order(str(old), str(new), pairs)
        return False

    def _same_in_any_order(self, old: str, new: str, pairs: _Pairs) -> bool:
        """The texts are first tried as they stand, because patterns of `ignore` are written for that form."""
        tried = dict(pairs)
        if self._same_text(old, new, tried):
            pairs.update(tried)
            return True
        return self._same_text(with_sorted_keys(old), with_sorted_keys(new), pairs)

    def _same_text(self, old: str, new: str, pairs: _Pairs) -> bool:
        for pattern in self._ignore:
            for was, now in zip(pattern.finditer(old), pattern.finditer(new), strict=False):
                pairs[was[0]] = now[0]
            old = pattern.sub(_MASK, old)
            new = pattern.sub(_MASK, new)
        if self._volatile.sub(_MASK, old) != self._volatile.sub(_MASK, new):
            return False

        for was, now in zip(self._volatile.finditer(old), self._volatile.finditer(new), strict=False):
            if was[0] != now[0] and not self._has_drifted(was, now, pairs):
                return False
            if was.lastgroup != "time":
                pairs[was[0]] = now[0]
            if was.lastgroup == "instant":
                self._pair_days(was[0][:10], now[0][:10], pairs)
        return True

    def _has_drifted(self, was: re.Match[str], now: re.Match[str], pairs: _Pairs) -> bool:
        """Return True if a clock or a generator changed this value, and False if it was edited."""
        kind = str(was.lastgroup)
        if kind != now.lastgroup or not self._shift.explains(kind, was[0], now[0]):
            return False
        if kind == "location":
            return True
        if kind == "id" and self._expected_id(was[0], pairs) not in (None, now[0]):
            return False
        is_a_time = was[0].isdigit() and now[0].isdigit()  # the clock has explained it
        if kind == "id" and not is_a_time and not self._is_new_id(was[0], now[0], pairs):
            return False
        if kind in ("date", "weekday", "time"):
            # A repo may well have today's date somewhere, but not after the same words.
            line = now.string[: now.start()].rpartition("\n")[2]
            words_before = " ".join(line.split(" ")[-3:])
            return len(words_before) <= 3 or not self._is_in_repo(words_before + now[0])
        return not self._is_in_repo(now[0])

    def _is_new_id(self, recorded_id: str, present_id: str, pairs: _Pairs) -> bool:
        """Return True if chance may have given this id, and it stands for no other recorded one."""
        for known in (pairs, self._replacements):
            if present_id in known.values() and known.get(recorded_id) != present_id:
                return False
        return self._is_unseeded is None or self._is_unseeded(present_id)

    def _expected_id(self, recorded_id: str, pairs: _Pairs) -> str | None:
        """Return the id that must stand in a recorded one's place, or None if any may."""
        paired = pairs.get(recorded_id) or self._replacements.get(recorded_id)
        if paired:
            return paired
        if recorded_id in self._ids_from_model:
            return recorded_id
        return None

    def _pair_days(self, recorded_day: str, today: str, pairs: _Pairs) -> None:
        """Pair the days of two instants, because a model that is told the time may repeat only the day."""
        has_moved = recorded_day != today and self._shift.explains("date", recorded_day, today)
        if has_moved and not self._is_in_repo(recorded_day):  # a day that is in the repo is the scenario's own
            pairs.setdefault(recorded_day, today)

    def rewritten(self, answer: Any) -> Any:
        """Return a recorded answer with today's values in place of the recorded ones."""
        for match in self._volatile.finditer(json.dumps(answer)):
            if match.lastgroup == "id":
                self._ids_from_model.add(match[0])
        if not self._replacements:
            return answer
        longest_first = sorted(self._replacements, key=len, reverse=True)
        alternatives = "|".join(map(re.escape, longest_first))
        return self._rewrite(answer, re.compile(rf"{WORD_START}(?:{alternatives})(?![0-9A-Za-z])"))

    def _rewrite(self, value: Any, recorded_values: re.Pattern[str]) -> Any:
        if isinstance(value, dict):
            return {key: self._rewrite(item, recorded_values) for key, item in value.items()}
        if isinstance(value, list):
            return [self._rewrite(item, recorded_values) for item in value]
        if isinstance(value, str):
            return recorded_values.sub(lambda match: self._replacements[match[0]], value)
        if isinstance(value, int | float) and value >= _SMALLEST_REWRITTEN_NUMBER:
            replacement = self._replacements.get(str(value), "")
            if NUMERAL.fullmatch(replacement):
                return json.loads(replacement)
        return value

    def difference(self, old: Any, new: Any) -> str:
        """Describe the first place where two requests differ, with what was recorded and what is sent now."""
        return self._difference_at("", old, new, {})

    def _difference_at(self, path: str, old: Any, new: Any, earlier_pairs: _Pairs) -> str:
        if type(old) is type(new) and isinstance(old, dict | list):
            old_parts = _parts_by_step(old)
            new_parts = _parts_by_step(new)
            pairs = dict(earlier_pairs)
            for step in old_parts | new_parts:
                old_part = old_parts.get(step, _ABSENT)
                new_part = new_parts.get(step, _ABSENT)
                pairs_before = dict(pairs)
                if not self._same(old_part, new_part, pairs):
                    return self._difference_at(path + step, old_part, new_part, pairs_before)

        if isinstance(old, str) and isinstance(new, str):
            old, new = with_sorted_keys(old), with_sorted_keys(new)
        old_text = _as_text(old)
        new_text = _as_text(new)
        start = max(0, self._first_real_difference(old_text, new_text) - _CONTEXT_BEFORE)
        return (
            f"{path.removeprefix('.')}\n"
            f"  recorded  {_excerpt(old_text, start)}\n"
            f"  now       {_excerpt(new_text, start)}"
        )

    def _first_real_difference(self, old: str, new: str) -> int:
        """Return where two texts first differ, looking past their volatile values if anything else differs."""
        masked_old = self._mask_in_place(old)
        masked_new = self._mask_in_place(new)
        if masked_old != masked_new:
            return _first_difference(masked_old, masked_new)
        return _first_difference(old, new)

    def _mask_in_place(self, text: str) -> str:
        return self._volatile.sub(lambda match: _MASK * len(match[0]), text)


def _parts_by_step(value: dict[str, Any] | list[Any]) -> dict[str, Any]:
    """Return the parts of an object or a list, each by the step of a path that leads to it."""
    if isinstance(value, dict):
        return {f".{key}": item for key, item in value.items()}
    return {f"[{index}]": item for index, item in enumerate(value)}


def _as_text(value: Any) -> str:
    if value is _ABSENT:
        return "(nothing)"
    return json.dumps(value, ensure_ascii=False)


def _first_difference(old: str, new: str) -> int:
    for index, (old_letter, new_letter) in enumerate(zip(old, new, strict=False)):
        if old_letter != new_letter:
            return index
    return 0


def _excerpt(text: str, start: int) -> str:
    excerpt = text[start : start + _EXCERPT_LENGTH]
    return f"…{excerpt}" if start else excerpt
