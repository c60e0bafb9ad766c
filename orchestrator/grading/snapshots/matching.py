"""Finds where a solution no longer does what is pinned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.grading.comparison.pieces import ABSENT
from orchestrator.records.json_paths import Path

from .aligning import ANY_ORDER
from .naming import VARIES
from .observing import Observation
from .shortening import COUNT, DIGEST, FIRST
from .steps import Step
from .texts import ValueMatcher

_MOST_ITEMS_IN_ORDER_BY_LUCK = 5


@dataclass(frozen=True)
class Departure:
    """One value, row or list that is not as it is pinned."""

    step: Step
    """As it is now, if it is still taken."""
    path: Path
    """From the step, such as `changes`, `refunds`, `inserted`, 0, `cents`."""
    pinned: Any
    seen: Any
    is_reordered: bool = False


def departures(pinned: Observation, seen: Observation) -> list[Departure]:
    found: list[Departure] = []
    for wanted, got in zip(pinned.solutions, seen.solutions, strict=True):
        matcher = _Matcher(ValueMatcher(pinned, seen))
        taken = len(got) if seen.has_stopped_short else max(len(wanted), len(got))
        for index in range(taken):
            old, new = (steps[index] if index < len(steps) else {} for steps in (wanted, got))
            found += matcher.in_step(old, new)
    return found


class _Matcher:
    def __init__(self, values: ValueMatcher) -> None:
        self._values = values
        self._ids: dict[str, str] = {}
        self._step: Step = {}

    def in_step(self, pinned: Step, seen: Step) -> list[Departure]:
        self._step = seen or pinned
        return list(self._within(pinned, seen, ()))

    def _within(self, pinned: Any, seen: Any, path: Path) -> Iterator[Departure]:
        if VARIES in (pinned, seen):
            return
        if _is_unordered(pinned) or _is_unordered(seen):
            yield from self._in_any_order(pinned, seen, path)
            return
        if _holds_rows(path):  # no rows, no table and no changes are each written by leaving the key out
            nothing: Any = [] if len(path) == 3 else {}
            pinned, seen = (nothing if value is ABSENT else value for value in (pinned, seen))
        if isinstance(pinned, dict) and isinstance(seen, dict) and (DIGEST in pinned) == (DIGEST in seen):
            yield from self._in_members(pinned, seen, path)
        elif isinstance(pinned, list) and isinstance(seen, list):
            yield from self._in_items(pinned, seen, path)
        elif (
            isinstance(pinned, dict | list)
            or isinstance(seen, dict | list)
            or ABSENT in (pinned, seen)
            or not self._values.matches(pinned, seen, self._ids)
        ):
            yield Departure(self._step, path, pinned, seen)

    def _in_any_order(self, pinned: Any, seen: Any, path: Path) -> Iterator[Departure]:
        if _is_unordered(seen):
            seen = seen[ANY_ORDER]
        if _is_unordered(pinned):
            pinned = pinned[ANY_ORDER]
        elif isinstance(pinned, list) and len(pinned) > _MOST_ITEMS_IN_ORDER_BY_LUCK:
            yield Departure(self._step, path, pinned, seen, is_reordered=True)
        for departure in self._within(pinned, seen, path):
            if not (departure.is_reordered and departure.path == path):
                yield departure

    def _in_members(self, pinned: dict[str, Any], seen: dict[str, Any], path: Path) -> Iterator[Departure]:
        if DIGEST in pinned and pinned[DIGEST] == seen[DIGEST]:
            return
        has_other_size = pinned.get(COUNT) != seen.get(COUNT)
        for name in {**pinned, **seen}:
            if name == DIGEST and has_other_size:
                continue
            inner = path if name == FIRST else (*path, name)
            yield from self._within(pinned.get(name, ABSENT), seen.get(name, ABSENT), inner)

    def _in_items(self, pinned: Sequence[Any], seen: Sequence[Any], path: Path) -> Iterator[Departure]:
        """Set aside the items that are still there, so that one more item does not make all later ones differ."""
        places = []
        missing = []
        unpaired = list(range(len(seen)))
        for index, item in enumerate(pinned):
            nearest_first = sorted(unpaired, key=lambda other: abs(other - index))
            place = next((other for other in nearest_first if self._fits(item, seen[other], (*path, other))), None)
            if place is None:
                missing.append(index)
            else:
                unpaired.remove(place)
                places.append(place)

        for index, other in zip(missing, unpaired, strict=False):
            yield from self._within(pinned[index], seen[other], (*path, other))
        for index in missing[len(unpaired) :]:
            yield Departure(self._step, (*path, index), pinned[index], ABSENT)
        for other in unpaired[len(missing) :]:
            yield Departure(self._step, (*path, other), ABSENT, seen[other])
        if not (missing or unpaired or _holds_rows(path)) and places != sorted(places):
            yield Departure(self._step, path, pinned, seen, is_reordered=True)

    def _fits(self, pinned: Any, seen: Any, path: Path) -> bool:
        """Whether two items match. If they do not, the ids that they were tried with are forgotten."""
        known = dict(self._ids)
        if next(self._within(pinned, seen, path), None) is None:
            return True
        self._ids = known
        return False


def _is_unordered(value: Any) -> bool:
    return isinstance(value, dict) and ANY_ORDER in value


def _holds_rows(path: Path) -> bool:
    return path[:1] == ("changes",) and len(path) <= 3
