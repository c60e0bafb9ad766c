"""Holds one pinned value against the one that is seen now. Either may have names in it.

A name stands for any value of its kind, since a play that has not been repeated shows none. Only `<id 1>` asks for
more: the value must again be seen to vary, as a token that has become a constant is a fault.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

from orchestrator.grading.comparison.atoms import STAMP, instant
from orchestrator.values import exact, moment

from . import times
from .naming import RANDOM, Random
from .observing import Observation

_DATE = r"\d{4}-\d\d-\d\d"
_ANY_TIME = rf"<now[^<>]*>|{STAMP}|{_DATE}|\d{{7,19}}(?:\.\d+)?"
_OPEN_PARTS = re.compile(rf"({RANDOM}|<id \d+>|<baseline id \d+>|{_ANY_TIME})")
_ANYTHING_SHORT = ".{0,80}?"
_LEAST_SLACK = 2.0
_LONGEST_STEADY_READING = 10
_FLOAT_ERROR = 1e-12


@dataclass(frozen=True)
class ValueMatcher:
    pinned: Observation
    seen: Observation

    def matches(self, pinned: Any, seen: Any, ids: dict[str, str]) -> bool:
        """`ids` has what each pinned id has stood for so far. It gains those of this value."""
        if pinned == RANDOM:
            return True
        if isinstance(seen, Random):
            return _may_have_been_luck(pinned, seen)
        if _is_a_number(pinned) and _is_a_number(seen):
            is_close = float in (type(pinned), type(seen)) and math.isclose(pinned, seen, rel_tol=_FLOAT_ERROR)
            return pinned == seen or is_close or self._is_the_same_time(str(pinned), str(seen))
        if isinstance(pinned, str) and isinstance(seen, str):
            return self._matches_text(pinned, seen, ids) or _matches_apart_from_new_chance(pinned, seen)
        if _is_a_number(pinned) != _is_a_number(seen) and (
            times.NAME.fullmatch(str(pinned)) or times.NAME.fullmatch(str(seen))
        ):
            return self._is_the_same_time(str(pinned), str(seen))
        return exact(pinned) == exact(seen)

    def _matches_text(self, pinned: str, seen: str, ids: dict[str, str]) -> bool:
        parts = _OPEN_PARTS.split(pinned)
        if len(parts) == 1:
            return pinned == seen
        stretches = [""]
        for index, part in enumerate(parts):
            if part == RANDOM:
                stretches.append("")
            elif index % 2:
                stretches[-1] += f"({_pattern(part)})"
            else:
                stretches[-1] += re.escape(part)
        found = _match_with_gaps(stretches, seen)
        if not found:
            return False
        open_parts = [part for part in parts[1::2] if part != RANDOM]
        for part, value in zip(open_parts, found.groups(), strict=True):
            if part.startswith(("<id", "<baseline")):
                if not _is_one_to_one(part, value, ids):
                    return False
            elif part != value and not self._is_the_same_time(part, value):
                return False
        return True

    def _is_the_same_time(self, pinned: str, seen: str) -> bool:
        """Whether two times are as far from their nows. Each is a name, a date, a stamp or a number."""
        if re.fullmatch(_DATE, pinned) or re.fullmatch(_DATE, seen):
            return self._are_as_many_days_away(pinned, seen)
        wanted, got = _offset(pinned, self.pinned), _offset(seen, self.seen)
        if wanted is None or got is None or wanted.form != got.form:
            return False
        slack = self.seen.seconds + _LEAST_SLACK
        if times.named_offset(pinned):
            # A stamp of the baseline's has no name unless the baseline has been built twice.
            age = 0.0 if times.named_offset(seen) else self.seen.baseline_age
            return -slack - age <= got.seconds - wanted.seconds <= slack
        if self.pinned.now == self.seen.now:
            return False
        if not wanted.form and self._are_as_many_days_away(pinned, seen):
            return True
        return abs(got.seconds - wanted.seconds) <= (slack if times.named_offset(seen) else 0)

    def _are_as_many_days_away(self, pinned: str, seen: str) -> bool:
        wanted, got = moment(pinned), moment(seen)
        if not (wanted and got) or pinned[10:] != seen[10:]:
            return False
        return got.date() - wanted.date() == self.seen.now.date() - self.pinned.now.date()


def _may_have_been_luck(pinned: Any, seen: Random) -> bool:
    """A coin may have shown one face in all the plays from which a snapshot was written, and a timer one reading."""
    return pinned in seen.seen or (_is_a_number(pinned) and 0 <= pinned < _LONGEST_STEADY_READING)


def _is_a_number(value: Any) -> bool:
    return type(value) in (int, float)


def _pattern(part: str) -> str:
    if part.startswith("<id"):
        return r"<id \d+>"
    if part.startswith("<baseline"):
        return r"<baseline id \d+>|[^\s<>]{12,200}?"
    return _ANY_TIME


def _is_one_to_one(name: str, value: str, ids: dict[str, str]) -> bool:
    if name not in ids and value not in ids.values():
        ids[name] = value
    return ids.get(name) == value


def _offset(text: str, observation: Observation) -> times.Offset | None:
    time = instant(text)
    if time is None:
        return times.named_offset(text)
    return times.Offset(time - observation.now.timestamp(), times.form_of(text))


def _matches_apart_from_new_chance(pinned: str, seen: str) -> bool:
    if RANDOM not in seen:
        return False
    return bool(_match_with_gaps([re.escape(part) for part in seen.split(RANDOM)], pinned))


def _match_with_gaps(patterns: list[str], text: str) -> re.Match[str] | None:
    """Match patterns that have something short between each two.

    Each takes the first place that fits. Trying every split of a text that does not match would take for ever.
    """
    first, *others = [*patterns[:-1], patterns[-1] + r"\Z"]
    return re.match(first + "".join(f"(?>{_ANYTHING_SHORT}{other})" for other in others), text, re.DOTALL)
