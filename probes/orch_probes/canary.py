"""Checks that each world is sound. Every other result rests on these probes, so none can be waived."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from orchestrator.plugin import (
    CANARY,
    Bench,
    Probe,
    ProbeSuite,
    Store,
    Table,
    World,
    WorldError,
    WorldUnavailable,
    WorldUsageError,
    show,
)

from .binding import binding
from .findings import Finding, probe
from .working import Working, searches

_REPORT_TO_KIND = "The fault is in this kind of world, not in your agent. Report it to the kind's authors."
_DECLARE_STORE = "It keeps its data outside its own process. Make that store a world, and name it under `uses`."
_MOST_TABLES = 5


class Canary(ProbeSuite):
    """Proves that each world is isolated, resets, repeats its counters, guards its reads and is used by the tools."""

    id = "canary"
    waivable = False

    def run(self, bench: Bench) -> Iterator[Probe]:
        canaries: dict[str, Callable[[Bench, str], Finding | None]] = {
            "isolation": _isolation,
            "reset": _reset,
            "counters": _counters,
            "read-only": _read_only,
        }
        with bench.lease() as world:
            markable = [name for name in bench.worlds if bench.store(world[name]).markable]
            # A service with no state of its own is proved by the worlds behind it.
            stateful = [name for name in bench.worlds if name in markable or world[name].tables()]
        for name in stateful:
            if name not in markable:
                for case, finding in _canaries_by_tool(bench, name):
                    yield probe(self.id, name, case, finding, is_tool=False)
                continue
            for case, canary in canaries.items():
                try:
                    finding = canary(bench, name)
                except WorldUsageError as error:
                    finding = Finding("could not be marked", str(error), _REPORT_TO_KIND)
                yield probe(self.id, name, case, finding, is_tool=False)
        for name, finding in binding(bench, stateful).items():
            yield probe(self.id, name, "binding", finding, is_tool=False)


def _call_that_writes(bench: Bench, name: str) -> Working | None:
    for search in searches(bench):
        if search.working and any(change.world == name for change in search.working.call.changes or ()):
            return search.working
    return None


def _canaries_by_tool(bench: Bench, name: str) -> Iterator[tuple[str, Finding | None]]:
    """Test isolation and reset in a world where orch cannot write a mark. What a tool writes serves as one."""
    working = _call_that_writes(bench, name)
    if working is None:
        yield "isolation", Finding("is written to by no tool, so it is not shown to reset", warning=True)
        return
    with bench.lease() as second, working.ready(bench) as first:
        before = second[name].state()
        written = first.call(working.call.tool, **working.call.args).changes or ()
        if second[name].state() == before:
            yield "isolation", None
        else:
            yield "isolation", Finding("shares state", str(working.call), _DECLARE_STORE)
    with bench.lease() as world:
        after = world[name].state()
    for change in written:
        if change.world != name:
            continue
        if after.get(change.table, []).count(change.row) != before.get(change.table, []).count(change.row):
            yield "reset", Finding("does not reset", str(change), _DECLARE_STORE)
            return
    yield "reset", None


def _mark(store: Store) -> str:
    """Write a random token into a store, and return it."""
    token = uuid.uuid4().hex
    store.mark(token)
    if token not in store.marks():
        raise WorldUsageError("a mark that was just written cannot be read back")
    return token


def _isolation(bench: Bench, name: str) -> Finding | None:
    with bench.lease() as first, bench.lease() as second:
        first_store = bench.store(first[name])
        second_store = bench.store(second[name])
        first_token = _mark(first_store)
        second_token = _mark(second_store)
        if first_token in second_store.marks() or second_token in first_store.marks():
            return Finding("shares state: a mark written in one world was seen in another", fix=_REPORT_TO_KIND)
    return None


def _has_generated_column(table: Table) -> bool:
    return any(column.generated for column in table.columns)


def _disturb(world: World, store: Store) -> None:
    """Take a real row out of each of a few tables, and put it back as a new one."""
    deleted = 0
    # Tables with a generated column come first, as an insert there moves a counter.
    tables = sorted(world.tables(), key=_has_generated_column, reverse=True)
    for table in tables[: _MOST_TABLES * 4]:
        first_rows = list(islice(store.rows(table.name), 1))
        if not first_rows:
            continue
        row = first_rows[0]
        automatic = {column.name for column in table.columns if column.generated or column.computed}
        with suppress(WorldUsageError):  # a constraint may forbid either half
            if table.key and store.delete(table.name, {name: row[name] for name in table.key}):
                deleted += 1
        with suppress(WorldUsageError):
            store.insert(table.name, [{name: value for name, value in row.items() if name not in automatic}])
        if deleted == _MOST_TABLES:
            break


def _contents(world: World, store: Store) -> dict[str, tuple[int, str]]:
    """Return each table's number of rows, with its first rows in their order."""
    contents = {}
    for table in world.tables():
        count = store.count(table.name)
        first_rows = list(islice(store.rows(table.name), 50))
        contents[table.name] = (count, repr(first_rows))
    return contents


def _differing_keys(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    return [key for key in first | second if first.get(key) != second.get(key)]


def _reset(bench: Bench, name: str) -> Finding | None:
    with bench.lease() as world:
        store = bench.store(world[name])
        before = _contents(world[name], store)
        token = _mark(store)
        _disturb(world[name], store)
    with bench.lease() as world:
        store = bench.store(world[name])
        if token in store.marks():
            return Finding("does not reset: a mark was still there in the next lease", fix=_REPORT_TO_KIND)
        after = _contents(world[name], store)
    tables = _differing_keys(before, after)
    if tables:
        summary = f"does not reset: {', '.join(tables)} came back with other rows, or in another order"
        return Finding(summary, fix=_REPORT_TO_KIND)
    return None


def _generated_values(world: World) -> list[str]:
    """Return each value that the world has generated in this lease, as `table.column = value`."""
    generated = {(table.name, column.name) for table in world.tables() for column in table.columns if column.generated}
    values = []
    for change in world.changes():
        for column, value in (change.after or {}).items():
            if (change.table, column) in generated:
                values.append(f"{change.table}.{column} = {value}")
    return values


def _counters_after_writing(bench: Bench, name: str) -> dict[str, Any]:
    """Write to a fresh lease, and return its counters together with the values that they gave out."""
    with bench.lease() as world:
        store = bench.store(world[name])
        _mark(store)
        _disturb(world[name], store)
        given_out = dict.fromkeys(_generated_values(world[name]), "given")
        return {**store.counters(), **given_out}


def _counters(bench: Bench, name: str) -> Finding | None:
    first = _counters_after_writing(bench, name)
    second = _counters_after_writing(bench, name)
    drifted = _differing_keys(first, second)
    if not drifted:
        return None
    lines = [f"{key}: {show(first.get(key))}, then {show(second.get(key))}" for key in drifted[:4]]
    return Finding("drifts: the same write from the baseline gave other counters", "\n".join(lines), _REPORT_TO_KIND)


def _read_only(bench: Bench, name: str) -> Finding | None:
    with bench.lease() as world:
        store = bench.store(world[name])
        token = _mark(store)
        for query in store.erasers or [f"DELETE FROM {CANARY}"]:
            try:
                world[name].read_only().query(query)
                refused = False
            except WorldUnavailable:
                raise
            except WorldError:
                refused = True
            if not refused or token not in store.marks():
                return Finding("lets its read-only handle write", query, _REPORT_TO_KIND)
    return None
