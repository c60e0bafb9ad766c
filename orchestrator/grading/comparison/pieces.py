"""Finds the smallest pieces in which two values differ."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from orchestrator.records.json_paths import Path
from orchestrator.values import exact, jsonable

from .atoms import atoms, blurred, instant, opened, outline, tokens

_MOST_TOKENS_ALIGNED = 4000


class _Absent:
    def __str__(self) -> str:
        return "(absent)"


ABSENT = _Absent()
"""In place of a member that only the other value has."""


@dataclass(frozen=True)
class Piece:
    path: Path
    expected: Any
    actual: Any
    positions: Sequence[int] = (0,)
    """Which of the expected leaf's tokens it covers, leaving out punctuation."""
    texts: tuple[str, str] | None = None
    """The expected and the actual leaf, if the piece is only a part of them."""

    @property
    def leaves(self) -> tuple[Any, Any]:
        return self.texts or (self.expected, self.actual)


def differing_pieces(expected: Any, actual: Any, logs_in_any_order: bool = False) -> list[Piece]:
    """A log is a list or a text in which each item or line tells a time."""
    if exact(expected) == exact(actual):
        return []
    return list(_pieces(jsonable(expected), jsonable(actual), (), logs_in_any_order))


def _pieces(expected: Any, actual: Any, path: Path, logs_in_any_order: bool) -> Iterator[Piece]:
    if exact(expected) == exact(actual):
        return
    expected, actual = opened(expected), opened(actual)
    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        yield from _in_mappings(expected, actual, path, logs_in_any_order)
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        if logs_in_any_order:
            actual = _in_the_order_of(expected, actual)
        for index, items in enumerate(zip(expected, actual, strict=True)):
            yield from _pieces(*items, (*path, index), logs_in_any_order)
    elif isinstance(expected, str) and isinstance(actual, str):
        yield from _in_texts(expected, actual, path, logs_in_any_order)
    else:
        yield Piece(path, expected, actual)


def _in_mappings(
    expected: Mapping[str, Any], actual: Mapping[str, Any], path: Path, logs_in_any_order: bool
) -> Iterator[Piece]:
    only_actual = [name for name in actual if name not in expected]
    for name, item in expected.items():
        if name in actual:
            yield from _pieces(item, actual[name], (*path, name), logs_in_any_order)
        elif only_actual and _could_be_ids(name, only_actual[0]):
            other_name = only_actual.pop(0)
            yield from _in_texts(name, other_name, (*path, name, -1), logs_in_any_order=False)
            yield from _pieces(item, actual[other_name], (*path, name), logs_in_any_order)
        else:
            yield Piece((*path, name), item, ABSENT)
    for name in only_actual:
        yield Piece((*path, name), ABSENT, actual[name])


def _could_be_ids(*names: str) -> bool:
    return all(any(map(str.isdigit, name)) for name in names)


def _orders_of_time(items: Sequence[Any]) -> set[tuple[int, bool]]:
    """Return which of the times in each item the items are sorted by, and whether the newest comes first."""
    times = [[time for time in map(instant, atoms(item)) if time] for item in items]
    orders = set()
    for position, column in enumerate(zip(*times, strict=False)):
        for newest_first in (False, True):
            if list(column) == sorted(column, reverse=newest_first):
                orders.add((position, newest_first))
    return orders


def _in_the_order_of(expected: Sequence[Any], actual: Sequence[Any]) -> Sequence[Any]:
    """Entries that are sorted by their own times are a log. Their order only repeats that of the calls."""
    if len(expected) < 2 or not _orders_of_time(expected) & _orders_of_time(actual):
        return actual
    waiting: defaultdict[Hashable, list[Any]] = defaultdict(list)
    for item in reversed(actual):
        waiting[outline(item, blurred)].append(item)
    try:
        return [waiting[outline(item, blurred)].pop() for item in expected]
    except IndexError:
        return actual


def _in_texts(expected: str, actual: str, path: Path, logs_in_any_order: bool) -> Iterator[Piece]:
    lines = expected.splitlines(), actual.splitlines()
    if logs_in_any_order and len(lines[0]) == len(lines[1]):
        in_order = _in_the_order_of(*lines)
        if in_order != lines[1]:
            expected, actual = "\n".join(lines[0]), "\n".join(in_order)

    wanted, got = tokens(expected), tokens(actual)
    is_one_token = len(wanted) <= 1 and len(got) <= 1
    for span, other_span in differing_spans(wanted, got):
        positions = [index for index in span if wanted[index][0].isalnum()]
        parts = "".join(wanted[span.start : span.stop]), "".join(got[other_span.start : other_span.stop])
        yield Piece(path, *parts, positions, None if is_one_token else (expected, actual))


def differing_spans(wanted: list[str], got: list[str]) -> Iterator[tuple[range, range]]:
    if len(wanted) == len(got):
        for index in range(len(wanted)):
            if wanted[index] != got[index]:
                yield range(index, index + 1), range(index, index + 1)
        return

    start = _equal_at_start(wanted, got)
    same_end = _equal_at_start(wanted[start:][::-1], got[start:][::-1])
    middles = wanted[start : len(wanted) - same_end], got[start : len(got) - same_end]
    if max(map(len, middles)) > _MOST_TOKENS_ALIGNED:
        yield range(start, len(wanted) - same_end), range(start, len(got) - same_end)
        return
    for tag, first, last, other_first, other_last in SequenceMatcher(None, *middles, autojunk=False).get_opcodes():
        if tag != "equal":
            yield range(start + first, start + last), range(start + other_first, start + other_last)


def _equal_at_start(first: list[str], second: list[str]) -> int:
    for index, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return index
    return min(len(first), len(second))


def differ_only_in_order(expected: Any, actual: Any) -> bool:
    """Whether two lists or texts are made of the same atoms, apart from times and ids."""

    def parts(value: Any) -> Counter[Hashable]:
        return Counter(blurred(atom) for atom in atoms(value) if len(tokens(str(atom))) == 1)

    return parts(expected) == parts(actual)
