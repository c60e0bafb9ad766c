"""One play of a solution as plain data, in an order that owes nothing to chance."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.formats.documents import too_deep
from orchestrator.formats.secrets import Secrets
from orchestrator.grading.comparison.atoms import has_stray_bytes, instant, looks_like_an_id, opened, tokens
from orchestrator.grading.comparison.sides import Side
from orchestrator.grading.run import Run
from orchestrator.records.data import Call, Change, Row
from orchestrator.records.json_paths import patterns_in, without
from orchestrator.values import exact, jsonable
from orchestrator.wording import natural

from .random_keys import may_be_random, telling_columns

Step = dict[str, Any]
_VERBS = {"insert": "inserted", "update": "updated", "delete": "deleted"}
_PLACE_IN_SOURCE = re.compile(r"  \(\S.*:\d+\)$")


@dataclass(frozen=True)
class _Labels:
    """Puts names in place of secrets, and of the sandbox's own paths and ports."""

    addresses: Mapping[str, str]
    secrets: Secrets
    rows_by_key: Mapping[str, Row]

    def put_in(self, text: str) -> str:
        for address in sorted(self.addresses, key=len, reverse=True):
            text = text.replace(address, f"<{self.addresses[address]}>")
        return self.secrets.hide(text)


def steps_of(run: Run, secrets: Secrets, rows_by_key: Mapping[str, Row], by_call: bool = True) -> list[Step]:
    """Return a step for each call, and a last one for what changed outside them.

    Unless it is `by_call`, that last step has all the changes.
    """
    labels = _Labels(run.addresses, secrets, rows_by_key)
    steps = []
    for call in run.trial.calls:
        steps.append(_step(run, labels, call, (call.changes or ()) if by_call else ()))
    side = Side(run)
    rest = [change for change in run.trial.changes if not by_call or side.was_written_between_calls(change)]
    changes = _changes(run, labels, rest)
    if changes:
        steps.append({"changes": changes})
    return steps


def _step(run: Run, labels: _Labels, call: Call, changes: Sequence[Change]) -> Step:
    step: Step = {"call": call.tool}
    if call.args:
        step["args"] = _plain(call.args, labels)
    step["status"] = call.status
    if call.result is not None:
        step["result"] = _plain(call.result, labels)
    elif call.detail:
        first_line = labels.put_in(call.detail).partition("\n")[0]
        # The line at which an exception was raised moves with any edit.
        step["error"] = _plain(_PLACE_IN_SOURCE.sub("", first_line), labels)
    by_table = _changes(run, labels, changes)
    if by_table:
        step["changes"] = by_table
    return step


def _changes(run: Run, labels: _Labels, changes: Sequence[Change]) -> dict[str, dict[str, list[Any]]]:
    """Return the rows by table and verb. A table of any world but the first has that world's name before its own."""
    first_world = next(iter(run.ignore), "")
    found: dict[str, dict[str, list[Any]]] = {}
    for change in sorted(changes, key=lambda change: (change.world, change.table, list(_VERBS).index(change.op))):
        row = _row(run, labels, change)
        if row is not None:
            table = change.table if change.world == first_world else f"{change.world}.{change.table}"
            found.setdefault(table, {}).setdefault(_VERBS[change.op], []).append(row)
    for by_verb in found.values():
        for rows in by_verb.values():
            rows.sort(key=sort_key)
    return found


def _row(run: Run, labels: _Labels, change: Change) -> Any:
    """Return None for an update of nothing but what is ignored."""

    def kept(row: Row | None) -> Row:
        values = {}
        for column, value in (row or {}).items():
            ignored = patterns_in(run.ignore.get(change.world, ()), change.table, column)
            if () not in ignored:
                values[column] = _plain(without(jsonable(value), ignored), labels)
        return values

    if change.op != "update":
        # Without its nulls a row is shorter, and a new column that no tool fills is no change.
        row = {column: value for column, value in kept(change.row).items() if value is not None}
        return _with_rows_meant(row, labels) if change.op == "insert" else row
    before, after = kept(change.before), kept(change.after)
    edited = [column for column in {**before, **after} if exact(before.get(column)) != exact(after.get(column))]
    if not edited:
        return None
    old, new = _edited_parts({name: before.get(name) for name in edited}, {name: after.get(name) for name in edited})
    where = {labels.put_in(name): _plain(value, labels) for name, value in change.key.items()}
    if any(may_be_random(value) for value in change.key.values()):
        where |= telling_columns({name: value for name, value in before.items() if name not in edited})
    return {"where": where, "from": old, "to": _with_rows_meant(new, labels)}


def _with_rows_meant(row: Row, labels: _Labels) -> Row:
    """Say after each reference to a row of the baseline, whose key may be random, which row that is."""
    told = {}
    for column, value in row.items():
        told[column] = value
        if isinstance(value, str) and labels.rows_by_key.get(value):
            told[f"<{column} is>"] = _plain(labels.rows_by_key[value], labels)
    return told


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


def _plain(value: Any, labels: _Labels) -> Any:
    """Return a value with its labels, and with the JSON in its texts opened."""
    value = jsonable(value)
    if isinstance(value, str):
        text = labels.put_in(value)  # first, as a secret may itself be JSON
        value = opened(text)
        if isinstance(value, str):
            return text if has_stray_bytes(value) else labels.put_in(value)
        if too_deep(value):
            return text
    if isinstance(value, list):
        return [_plain(item, labels) for item in value]
    if isinstance(value, dict):
        members = {labels.put_in(name): _plain(item, labels) for name, item in value.items()}
        if members and all(map(_may_be_generated, members)):  # only a value can be given a name
            return sorted(({"key": name, "value": item} for name, item in members.items()), key=sort_key)
        return members
    return value


def _may_be_generated(text: str) -> bool:
    return any(looks_like_an_id(token) or instant(token) for token in tokens(text))


def sort_key(row: Any) -> tuple[list[int | str], list[int | str]]:
    """Rows sort by their values, and by what may be generated only where all else is equal."""
    text = json.dumps(row, ensure_ascii=False)
    steady = [token for token in tokens(text) if not _may_be_generated(token)]
    return natural("".join(steady)), natural(text)
