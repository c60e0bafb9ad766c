"""Is the world sound? Every other result rests on these, so none can be waived."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from orchestrator.plugin import (
    CANARY,
    Bench,
    Probe,
    ProbeSuite,
    Row,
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
from .working import searches

_KIND = "The fault is in this kind of world, not in your agent. Report it to the kind's authors."
_MOST_TABLES = 5


class Canary(ProbeSuite):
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
            holding = [name for name in bench.worlds if name in markable or world[name].tables()]
        for name in holding:
            if name not in markable:
                yield from (probe(self.id, name, *result, is_tool=False) for result in _by_tool(bench, name))
                continue
            for case, canary in canaries.items():
                try:
                    finding = canary(bench, name)
                except WorldUsageError as error:
                    finding = Finding("could not be marked", str(error), _KIND)
                yield probe(self.id, name, case, finding, is_tool=False)
        for name, finding in binding(bench, holding).items():
            yield probe(self.id, name, "binding", finding, is_tool=False)


def _by_tool(bench: Bench, name: str) -> Iterator[tuple[str, Finding | None]]:
    """Where orch cannot write a mark, what a tool writes serves as one."""
    workings = [search.working for search in searches(bench) if search.working]
    working = next((one for one in workings if any(change.world == name for change in one.call.changes or ())), None)
    if working is None:
        yield "isolation", Finding("is written to by no tool, so it is not shown to reset", warning=True)
        return
    fix = "It keeps its data outside its own process. Make that store a world, and name it under `uses`."
    with bench.lease() as second, working.ready(bench) as first:
        before = second[name].state()
        written = first.call(working.call.tool, **working.call.args).changes or ()
        yield "isolation", None if second[name].state() == before else Finding("shares state", str(working.call), fix)
    with bench.lease() as world:
        state = world[name].state()
    kept = [
        change
        for change in written
        if change.world == name
        and state.get(change.table, []).count(change.row) != before.get(change.table, []).count(change.row)
    ]
    yield "reset", Finding("does not reset", str(kept[0]), fix) if kept else None


def _mark(store: Store) -> str:
    token = uuid.uuid4().hex
    store.mark(token)
    if token not in store.marks():
        raise WorldUsageError("a mark that was just written cannot be read back")
    return token


def _isolation(bench: Bench, name: str) -> Finding | None:
    with bench.lease() as first, bench.lease() as second:
        stores = bench.store(first[name]), bench.store(second[name])
        tokens = [_mark(store) for store in stores]
        if tokens[0] in stores[1].marks() or tokens[1] in stores[0].marks():
            return Finding("shares state: a mark written in one world was seen in another", fix=_KIND)
    return None


def _disturb(world: World, store: Store) -> list[tuple[Table, Row]]:
    """Take a real row out of a few tables and put it back as a new one. Gives the rows as they were."""
    moved = []
    tables = sorted(world.tables(), key=lambda table: not any(column.generated for column in table.columns))
    for table in tables[: _MOST_TABLES * 4]:
        for row in list(islice(store.rows(table.name), 1)):
            made = {column.name for column in table.columns if column.generated or column.computed}
            with suppress(WorldUsageError):  # a constraint may forbid either half
                if table.key and store.delete(table.name, {name: row[name] for name in table.key}):
                    moved.append((table, row))
            with suppress(WorldUsageError):
                store.insert(table.name, [{name: value for name, value in row.items() if name not in made}])
        if len(moved) == _MOST_TABLES:
            break
    return moved


def _contents(world: World, store: Store) -> dict[str, Any]:
    return {
        table.name: (store.count(table.name), repr(list(islice(store.rows(table.name), 50))))
        for table in world.tables()
    }


def _reset(bench: Bench, name: str) -> Finding | None:
    with bench.lease() as world:
        store = bench.store(world[name])
        before, token = _contents(world[name], store), _mark(store)
        _disturb(world[name], store)
    with bench.lease() as world:
        store = bench.store(world[name])
        if token in store.marks():
            return Finding("does not reset: a mark was still there in the next lease", fix=_KIND)
        after = _contents(world[name], store)
    if differing := [table for table in {**before, **after} if before.get(table) != after.get(table)]:
        return Finding(
            f"does not reset: {', '.join(differing)} came back with other rows, or in another order", fix=_KIND
        )
    return None


def _counters(bench: Bench, name: str) -> Finding | None:
    seen = []
    for _ in range(2):
        with bench.lease() as world:
            store = bench.store(world[name])
            _mark(store)
            _disturb(world[name], store)
            generated = {(t.name, c.name) for t in world[name].tables() for c in t.columns if c.generated}
            keys = Counter(
                f"{change.table}.{column} = {value}"
                for change in world[name].changes()
                for column, value in (change.after or {}).items()
                if (change.table, column) in generated
            )
            seen.append({**store.counters(), **dict.fromkeys(keys, "given")})
    drifted = [key for key in {**seen[0], **seen[1]} if seen[0].get(key) != seen[1].get(key)]
    if drifted:
        lines = [f"{key}: {show(seen[0].get(key))}, then {show(seen[1].get(key))}" for key in drifted[:4]]
        return Finding("drifts: the same write from the baseline gave other counters", "\n".join(lines), _KIND)
    return None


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
                return Finding("lets its read-only handle write", query, _KIND)
    return None
