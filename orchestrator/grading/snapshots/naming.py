"""Lays plays of one solution over each other, and gives a name to each piece in which they differ."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Self

from orchestrator.grading.comparison.atoms import instant, tokens
from orchestrator.grading.comparison.pieces import differing_spans
from orchestrator.grading.comparison.sides import Window
from orchestrator.values import exact

from .times import roundest_offset

RANDOM = "<random>"
VARIES = "<varies>"
"""In place of a value whose very shape differs."""

_SHORTEST_ID = 12
_WITHIN_A_TOKEN = "-_+/"  # base64 has these, and two random texts may have one in the same place
_SECONDS_BETWEEN_PLAYS = 120

_Span = tuple[int, int]


class Random(str):
    """The name of a whole value that varies, with the values that it was seen to take."""

    seen: Sequence[Any]

    def __new__(cls, seen: Sequence[Any]) -> Self:
        name = super().__new__(cls, RANDOM)
        name.seen = seen
        return name


class Namer:
    """Names the values of one solution, so that an id has one name wherever it stands."""

    def __init__(self, play: Window) -> None:
        """`play` lasts from the baseline's build to the solution's end."""
        self._play = play
        self._call = play
        self._ids: dict[str, str] = {}
        self._times: dict[str, str] = {}

    def named_step(self, step: Any, again: Sequence[Any], rebuilt: Sequence[Any], call: Window | None) -> Any:
        """`again` has the same step from plays on the same baseline, and `rebuilt` from ones on another build of it."""
        self._call = call or self._play
        return self._named(step, again, rebuilt)

    def _named(self, value: Any, again: Sequence[Any], rebuilt: Sequence[Any]) -> Any:
        others = [*again, *rebuilt]
        if all(exact(other) == exact(value) for other in others):
            return value
        if isinstance(value, dict):
            return self._named_members(value, again, rebuilt)
        if isinstance(value, list):
            if not all(isinstance(other, list) and len(other) == len(value) for other in others):
                return VARIES
            return [self._named(item, _parts(again, index), _parts(rebuilt, index)) for index, item in enumerate(value)]
        if any(isinstance(other, dict | list) for other in others):
            return VARIES
        if all(isinstance(one, str) for one in (value, *others)):
            name = self._named_text(value, again, rebuilt)
        else:
            name = self._name(value, others, is_from_baseline=all(other == value for other in again))
        return Random([value, *others]) if name == RANDOM else name

    def _named_members(self, value: dict[str, Any], again: Sequence[Any], rebuilt: Sequence[Any]) -> Any:
        others = [*again, *rebuilt]
        if not all(isinstance(other, dict) for other in others):
            return VARIES
        members = {}
        for name in dict.fromkeys(name for one in (value, *others) for name in one):
            if all(name in one for one in (value, *others)):
                members[name] = self._named(value[name], _parts(again, name), _parts(rebuilt, name))
            else:
                members[name] = VARIES
        return members

    def _named_text(self, text: str, again: Sequence[str], rebuilt: Sequence[str]) -> str:
        own = [found for other in again for found in _differences(text, other)]
        every = own + [found for other in rebuilt for found in _differences(text, other)]
        parts = []
        position = 0
        for start, end in _joined([span for span, _ in every], text):
            others = [other for (first, _), other in every if start <= first <= end]
            is_from_baseline = not any(start <= first <= end for (first, _), _ in own)
            parts += [text[position:start], self._name(text[start:end], others, is_from_baseline)]
            position = end
        return "".join([*parts, text[position:]])

    def _name(self, value: Any, others: Sequence[Any], is_from_baseline: bool) -> str:
        text = str(value)
        if self._follows_the_clock(value, others):
            if text not in self._times:
                window = self._play if is_from_baseline else self._call
                self._times[text] = str(roundest_offset(value, window, self._play))
            return self._times[text]
        if not _is_an_id(value):
            return RANDOM
        if text not in self._ids:
            kind = "baseline id" if is_from_baseline else "id"
            number = 1 + sum(name.startswith(f"<{kind} ") for name in self._ids.values())
            self._ids[text] = f"<{kind} {number}>"
        return self._ids[text]

    def _follows_the_clock(self, value: Any, others: Sequence[Any]) -> bool:
        """A random number may look like Unix time, but two of them are not close together."""
        time = instant(value)
        if time is None:
            return False
        start, end = self._play
        return all(abs((instant(other) or 0) - time) <= _SECONDS_BETWEEN_PLAYS + end - start for other in others)


def _is_an_id(value: Any) -> bool:
    """Whether a value that varies is too long to come up twice by accident. A float is a measurement."""
    if not isinstance(value, str):
        return False
    return len(value) >= _SHORTEST_ID and " " not in value and not value.replace(".", "", 1).isdigit()


def _parts(values: Sequence[Any], step: str | int) -> list[Any]:
    return [value[step] for value in values]


def _differences(text: str, other: str) -> list[tuple[_Span, str]]:
    """Return each stretch of a text in which another differs, with what the other has there."""
    own, theirs = tokens(text), tokens(other)
    starts = [0, *accumulate(map(len, own))]
    found = []
    for span, other_span in differing_spans(own, theirs):
        found.append(((starts[span.start], starts[span.stop]), "".join(theirs[other_span.start : other_span.stop])))
    return found


def _joined(spans: Sequence[_Span], text: str) -> list[_Span]:
    joined: list[_Span] = []
    for start, end in sorted(spans):
        if joined and not text[joined[-1][1] : start].strip(_WITHIN_A_TOKEN):
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
