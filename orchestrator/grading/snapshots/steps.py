"""One play of a solution as plain data, in an order that owes nothing to chance."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.grading.comparison.atoms import instant, looks_like_an_id, opened, tokens
from orchestrator.grading.comparison.sides import Side
from orchestrator.grading.run import Run
from orchestrator.records.data import Call, Change, Row
from orchestrator.records.json_paths import patterns_in, without
from orchestrator.values import exact, jsonable
from orchestrator.wording import natural

Step = dict[str, Any]
_VERBS = {"insert": "inserted", "update": "updated", "delete": "deleted"}
_PLACE_IN_SOURCE = re.compile(r"  \(\S.*:\d+\)$")


def steps_of(run: Run, by_call: bool = True) -> list[Step]:
    """Return a step for each call, and a last one for what changed outside them.

    Unless it is `by_call`, that last step has all the changes.
    """
    steps = []
    for call in run.trial.calls:
        steps.append(_step(run, call, (call.changes or ()) if by_call else ()))
    side = Side(run)
    rest = [change for change in run.trial.changes if not by_call or side.was_written_between_calls(change)]
    changes = _changes(run, rest)
    if changes:
        steps.append({"changes": changes})
    return steps


def _step(run: Run, call: Call, changes: Sequence[Change]) -> Step:
    step: Step = {"call": call.tool}
    if call.args:
        step["args"] = _plain(call.args, run.addresses)
    step["status"] = call.status
    if call.result is not None:
        step["result"] = _plain(call.result, run.addresses)
    elif call.detail:
        # The line at which an exception was raised moves with any edit.
        step["error"] = _plain(_PLACE_IN_SOURCE.sub("", call.detail.partition("\n")[0]), run.addresses)
    by_table = _changes(run, changes)
    if by_table:
        step["changes"] = by_table
    return step


def _changes(run: Run, changes: Sequence[Change]) -> dict[str, dict[str, list[Any]]]:
    """Return the rows by table and verb. A table of any world but the first has that world's name before its own."""
    first_world = next(iter(run.ignore), "")
    found: dict[str, dict[str, list[Any]]] = {}
    for change in sorted(changes, key=lambda change: (change.world, change.table, list(_VERBS).index(change.op))):
        row = _row(run, change)
        if row is not None:
            table = change.table if change.world == first_world else f"{change.world}.{change.table}"
            found.setdefault(table, {}).setdefault(_VERBS[change.op], []).append(row)
    for by_verb in found.values():
        for rows in by_verb.values():
            rows.sort(key=_sort_key)
    return found


def _row(run: Run, change: Change) -> Any:
    """Return None for an update of nothing but what is ignored."""

    def kept(row: Row | None) -> Row:
        values = {}
        for column, value in (row or {}).items():
            ignored = patterns_in(run.ignore.get(change.world, ()), change.table, column)
            if () not in ignored:
                values[column] = _plain(without(jsonable(value), ignored), run.addresses)
        return values

    if change.op != "update":
        # Without its nulls a row is shorter, and a new column that no tool fills is no change.
        return {column: value for column, value in kept(change.row).items() if value is not None}
    before, after = kept(change.before), kept(change.after)
    edited = [column for column in {**before, **after} if exact(before.get(column)) != exact(after.get(column))]
    if not edited:
        return None
    old, new = _edited_parts({name: before.get(name) for name in edited}, {name: after.get(name) for name in edited})
    return {"where": _plain(change.key, run.addresses), "from": old, "to": new}


def _edited_parts(before: Any, after: Any) -> tuple[Any, Any]:
    """Of a JSON object that was edited, keep only the members that were."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return before, after
    old, new = dict(before), dict(after)
    for name in before.keys() & after.keys():
        if exact(before[name]) == exact(after[name]):
            del old[name], new[name]
        else:
            old[name], new[name] = _edited_parts(before[name], after[name])
    return old, new


def _plain(value: Any, addresses: Mapping[str, str]) -> Any:
    """Return a value with the JSON in its texts opened, and with names for the sandbox's own paths and ports."""
    value = opened(jsonable(value))
    if isinstance(value, list):
        return [_plain(item, addresses) for item in value]
    if isinstance(value, dict):
        members = {_with_addresses_named(name, addresses): _plain(item, addresses) for name, item in value.items()}
        if members and all(map(_may_be_generated, members)):  # only a value can be given a name
            return [{"key": name, "value": item} for name, item in members.items()]
        return members
    return _with_addresses_named(value, addresses) if isinstance(value, str) else value


def _with_addresses_named(text: str, addresses: Mapping[str, str]) -> str:
    for address in sorted(addresses, key=len, reverse=True):
        text = text.replace(address, f"<{addresses[address]}>")
    return text


def _may_be_generated(text: str) -> bool:
    return any(looks_like_an_id(token) or instant(token) for token in tokens(text))


def _sort_key(row: Any) -> tuple[list[int | str], list[int | str]]:
    """Rows sort by their values, and by what may be generated only where all else is equal."""
    text = json.dumps(row, ensure_ascii=False)
    steady = [token for token in tokens(text) if not _may_be_generated(token)]
    return natural("".join(steady)), natural(text)
