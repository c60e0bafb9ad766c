"""Keeps a snapshot short. What is too large to review is pinned by its size, its start and a digest of the whole."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from . import times
from .naming import RANDOM, VARIES
from .steps import Step

COUNT = "<count>"
DIGEST = "<digest>"
FIRST = "<first>"

_MOST_ITEMS = 20
_ITEMS_SHOWN = 3
_MOST_MEMBERS = 100
_LONGEST_TEXT = 2_000
_TEXT_SHOWN = 200
_LARGEST_VALUE = 10_000
_LARGEST_OBJECT = 30_000
_DEEPEST = 16  # each level may take two in the file, which must stay within what the reader of YAML allows
_NUMBERED_ID = re.compile(r"<(?:baseline )?id \d+>")


def shortened(step: Step) -> Step:
    short = {name: _shortened(value) for name, value in step.items() if name != "changes"}
    changes = step.get("changes")
    if isinstance(changes, dict):  # every table is named, however many there are
        short["changes"] = {table: _shortened(by_verb, in_any_order=True) for table, by_verb in changes.items()}
    elif changes:
        short["changes"] = changes
    return short


def _shortened(value: Any, in_any_order: bool = False, depth: int = 0) -> Any:
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return {"<lines>": len(value.splitlines()), FIRST: _start_of(value), DIGEST: _digest([value])}
    if isinstance(value, dict):
        return _shortened_object(value, in_any_order, depth)
    if not isinstance(value, list):
        return value
    if depth >= _DEEPEST:
        return {COUNT: len(value), DIGEST: _digest(value)}
    if len(value) <= _MOST_ITEMS:
        items = [_shortened(item, depth=depth + 1) for item in value]
        if len(items) <= _ITEMS_SHOWN or len(json.dumps(items)) <= _LARGEST_VALUE:
            return items
    first = [_shortened(item, depth=depth + 1) for item in value[:_ITEMS_SHOWN]]
    return {COUNT: len(value), FIRST: first, DIGEST: _digest(value, in_any_order)}


def _shortened_object(value: dict[str, Any], in_any_order: bool, depth: int) -> dict[str, Any]:
    if len(value) <= _MOST_MEMBERS and depth < _DEEPEST:
        members = {name: _shortened(item, in_any_order, depth + 1) for name, item in value.items()}
        if len(members) <= _ITEMS_SHOWN or len(json.dumps(members)) <= _LARGEST_OBJECT:
            return members
    return {"<members>": len(value), DIGEST: _digest([value])}


def _start_of(text: str) -> str:
    """Cut a text before a name, and not through one."""
    start = text[:_TEXT_SHOWN]
    return start.rpartition("<")[0] if start.count("<") > start.count(">") else start


def _digest(items: list[Any], in_any_order: bool = False) -> str:
    """A digest tolerates nothing, so all that two builds might name differently is made coarser first."""
    by_item = [list(leaves(item, ())) for item in items]
    # A coin falls alike in two plays for half of the rows, so a member that is random in one row is so in all.
    random = {_members(path) for own in by_item for path, leaf in own if leaf in (RANDOM, VARIES)}
    lines = []
    for own in by_item:
        steady = [(repr(path), _coarse(leaf)) for path, leaf in own if _members(path) not in random]
        lines.append(json.dumps(sorted(steady)))
    return hashlib.sha256("\n".join(sorted(lines) if in_any_order else lines).encode()).hexdigest()[:16]


def leaves(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from leaves(item, (*path, name))
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from leaves(item, (*path, index))
    else:
        yield path, value


def _members(path: tuple[str | int, ...]) -> tuple[str, ...]:
    return tuple(step for step in path if isinstance(step, str))


def _coarse(leaf: Any) -> str:
    if isinstance(leaf, float):
        return f"{leaf:.12g}"
    if not isinstance(leaf, str):
        return json.dumps(leaf)
    return json.dumps(times.NAME.sub(_in_whole_minutes, _NUMBERED_ID.sub("<id>", leaf)))


def _in_whole_minutes(name: re.Match[str]) -> str:
    offset = times.named_offset(name[0])
    assert offset
    return str(times.Offset(int(offset.seconds / 60) * 60, offset.form))
