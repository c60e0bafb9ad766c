"""Words the departures from a snapshot as changes in the tools."""

from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.grading.comparison.pieces import ABSENT
from orchestrator.records.json_paths import Path
from orchestrator.records.results import ToolChange
from orchestrator.wording import count, show

from .matching import Departure
from .shortening import COUNT, DIGEST, FIRST

_MOST_SHOWN = 8
_PRESENT = {"inserted": "inserts into", "updated": "updates", "deleted": "deletes from"}

Sites = Mapping[str, tuple[str, int]]
"""The file and the line of each tool that has them."""


def tool_changes(departures: Sequence[Departure], sites: Sites) -> list[ToolChange]:
    """Return one for each call that departs from the snapshot."""
    by_step: dict[int, list[Departure]] = {}
    for departure in departures:
        by_step.setdefault(id(departure.step), []).append(departure)
    changes = []
    for own in by_step.values():
        step = own[0].step
        tool = step.get("call", "")
        file, line = sites.get(tool, ("", 0))
        sentences = [_sentence(departure) for departure in sorted(own, key=_rank)]
        if len(sentences) > _MOST_SHOWN:
            sentences[_MOST_SHOWN:] = [f"… and {len(sentences) - _MOST_SHOWN:,} more"]
        changes.append(ToolChange(tool=tool, file=file, line=line, args=step.get("args", {}), differences=sentences))
    return changes


def headline(changes: Sequence[ToolChange], snapshot: str) -> str:
    """Name the first tool that changed. A later call may differ only because of it."""
    first = changes[0]
    if not first.tool:
        return f"the solution no longer leaves the rows that {snapshot} pins"
    where = f" ({first.file}:{first.line})" if first.file else ""
    return f"the tool {first.tool}{where} no longer does what {snapshot} pins"


def evidence(changes: Sequence[ToolChange]) -> list[str]:
    lines = []
    for change in changes[:_MOST_SHOWN]:
        lines.append(_call(change) if change.tool else "outside any call")
        lines += [f"  {sentence}" for sentence in change.differences]
    if len(changes) > _MOST_SHOWN:
        lines.append(f"… and {count(len(changes) - _MOST_SHOWN, 'more call')}")
    return lines


def _call(change: ToolChange) -> str:
    if not isinstance(change.args, dict):
        return change.tool
    arguments = ", ".join(f"{name}={show(value, 60)}" for name, value in change.args.items())
    return f"{change.tool}({arguments})"


def _rank(departure: Departure) -> int:
    """A refusal explains the rest, and the rows matter more than the words."""
    order = ("status", "error", "changes")
    return order.index(departure.path[0]) if departure.path[0] in order else len(order)


def _sentence(departure: Departure) -> str:
    path = departure.path
    if path[0] != "changes" or len(path) < 3:
        return _about_value(path, departure)
    _, table, verb, *rest = path
    doing = f"{_PRESENT[str(verb)]} {table}"
    if rest == [COUNT]:
        return f"{doing}: {departure.seen} rows, where it was {departure.pinned}"
    if not rest:
        return f"{doing}: {count(_size(departure.seen), 'row')}, where it was {_size(departure.pinned):,}"
    if not isinstance(rest[0], int):
        return f"{doing}: {_about_value(tuple(rest), departure)}"
    if len(rest) == 1 and departure.pinned is ABSENT:
        return f"now also {doing}: {_row(departure.seen)}"
    if len(rest) == 1:
        return f"no longer {doing}: {_row(departure.pinned)}"
    return f"{doing} {_row_name(departure, rest[0])}: {_about_field(tuple(rest[1:]), departure)}"


def _about_field(path: Path, departure: Departure) -> str:
    is_update = departure.path[2] == "updated"
    if is_update and path[0] == "to":
        return _about_value(path[1:], departure)
    if is_update and path[0] == "from":
        return f"before the call, {_about_value(path[1:], departure)}"
    if is_update:
        return f"it is another row, as {_about_value(path[1:], departure)}"
    return _about_value(path, departure)


def _about_value(path: Path, departure: Departure) -> str:
    if path[-1:] == (DIGEST,):
        return f"{_spelt(path[:-1]) or 'what it writes'} is as large as it was, and has other values"
    if path[-1:] == (COUNT,):
        return f"{_spelt(path[:-1])} had {departure.pinned} items, and now has {departure.seen}"
    name = _spelt(path)
    if departure.is_reordered:
        return f"{name} is in another order"
    if departure.pinned is ABSENT:
        return f"{name} is new: {show(departure.seen)}"
    if departure.seen is ABSENT:
        return f"{name} is gone. It was {show(departure.pinned)}"
    pinned, seen = _from_where_they_differ(departure.pinned, departure.seen)
    return f"{name} was {show(pinned)}, and is now {show(seen)}"


def _from_where_they_differ(pinned: Any, seen: Any) -> tuple[Any, Any]:
    """Two long texts that are cut to fit a line may look the same."""
    if not (isinstance(pinned, str) and isinstance(seen, str)):
        return pinned, seen
    same = next((index for index, pair in enumerate(zip(pinned, seen, strict=False)) if pair[0] != pair[1]), None)
    start = (min(len(pinned), len(seen)) if same is None else same) - 40
    if start < 80:
        return pinned, seen
    return f"…{pinned[start:]}", f"…{seen[start:]}"


def _spelt(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")


def _size(rows: Any) -> int:
    return int(rows[COUNT]) if isinstance(rows, dict) else len(rows)


def _row(row: Any) -> str:
    if isinstance(row, dict) and row.keys() == {"where", "from", "to"}:
        return f"{show(row['where'])} to {show(row['to'])}"
    return show(row, 300)


def _row_name(departure: Departure, index: int) -> str:
    """Return a row's key, or else its first value."""
    _, table, verb, *_ = departure.path
    rows = departure.step["changes"][table][verb]
    row = (rows[FIRST] if isinstance(rows, dict) else rows)[index]
    if not isinstance(row, dict):
        return show(row, 80)
    return show(row["where"] if verb == "updated" else dict(list(row.items())[:1]), 80)
