"""What a kind must do, one function to a rule. The first line of each docstring is what reports print."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from orchestrator.errors import WorldUsageError
from orchestrator.gate import run_gate
from orchestrator.lease.lease import Lease
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.project.workspace import Workspace
from orchestrator.records.data import Row, Table
from orchestrator.records.results import Probe
from orchestrator.report.group import ReporterGroup
from orchestrator.values import frozen
from orchestrator.wording import show

WORLD = "sample"
_AWKWARD = """it's "é"; ${x} \\ %s"""


class Broken(Exception):
    """The kind breaks a rule."""


class NotApplicable(Exception):
    """The rule cannot be tried on this sample."""


class SampleRepo:
    """A repository with one sample world in it."""

    def __init__(self, repo: Path, sandbox: str | None) -> None:
        self._repo = repo
        self._sandbox = sandbox
        self._stack = ExitStack()
        self.testbed = self._open()

    def reopen(self) -> None:
        """Open it as a later run would."""
        self.close()
        self.testbed = self._open()

    def _open(self) -> SandboxTestbed:
        with ExitStack() as stack:
            testbed = Workspace(self._repo, self._sandbox).open(stack, ReporterGroup())
            self._stack = stack.pop_all()
        return testbed

    def close(self) -> None:
        self._stack.close()

    @cached_property
    def probes(self) -> list[Probe]:
        return run_gate(self.testbed)


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise Broken(problem)


def _entry(table: str, row: Row) -> Hashable:
    return table, frozen({name: value for name, value in row.items() if value is not None})


def _all_rows(lease: Lease) -> Counter[Hashable]:
    return Counter(_entry(table, row) for table, rows in lease.world.state().items() for row in rows)


def _some_row(lease: Lease) -> tuple[Table, Row]:
    if not lease.stores[WORLD].markable:
        raise NotApplicable("orch cannot write to this world")
    for table in sorted(lease.world.tables(), key=lambda table: not table.key):
        rows = lease.world.state(table.name)
        if rows:
            return table, rows[-1]
    raise NotApplicable("the sample has no rows")


def _where(table: Table, row: Row) -> Row:
    return {name: row[name] for name in table.key or row}


def _require_exact(lease: Lease, before: Counter[Hashable], what: str) -> None:
    after = _all_rows(lease)
    changes = lease.changes()
    gone = Counter(_entry(change.table, change.before) for change in changes if change.before)
    come = Counter(_entry(change.table, change.after) for change in changes if change.after)
    listed = "; ".join(map(str, changes)) or "nothing"
    _require((gone, come) == (before - after, after - before), f"after {what}, a full scan differs from: {listed}")


def placeholders(sample_repo: SampleRepo) -> None:
    """A world has a value for each placeholder that its kind declares"""
    with sample_repo.testbed.lease() as lease:
        declared = sample_repo.testbed.worlds.kinds[WORLD].placeholders
        given = lease.stores[WORLD].placeholders
    _require(set(given) <= set(declared), f"not declared: {', '.join(sorted(set(given) - set(declared)))}")
    _require(set(declared) <= set(given), f"no value for: {', '.join(sorted(set(declared) - set(given)))}")


def tables(sample_repo: SampleRepo) -> None:
    """Tables describe their rows, and keys are unique"""
    with sample_repo.testbed.lease() as lease:
        for table in lease.world.tables():
            rows = lease.world.state(table.name)
            names = {column.name for column in table.columns}
            _require(lease.world.count(table.name) == len(rows), f"count() of {table.name} is not its number of rows")
            stray = {*table.key, *(name for row in rows for name in row)} - names
            _require(not stray, f"{table.name} does not list the columns {', '.join(sorted(stray))}")
            keys = {frozen(_where(table, row)) for row in rows}
            _require(not table.key or len(keys) == len(rows), f"two rows of {table.name} have the same key")


def untouched(sample_repo: SampleRepo) -> None:
    """A fresh world has no changes, and reading it makes none"""
    with sample_repo.testbed.lease() as lease:
        lease.start()
        before = _all_rows(lease)
        for row in (row for rows in lease.world.state().values() for row in rows):
            row.clear()
        _require(_all_rows(lease) == before, "rows() hands out the store's own rows, so a check could edit them")
        _require(not lease.changes(), f"it reports {'; '.join(map(str, lease.changes()[:3]))}")


def writes(sample_repo: SampleRepo) -> None:
    """Each write shows as exactly its net change, and text stays text"""
    with sample_repo.testbed.lease() as lease:
        table, row = _some_row(lease)
        store = lease.stores[WORLD]
        before = _all_rows(lease)
        where = _where(table, row)
        _require(store.delete(table.name, where) >= 1, f"delete() did not count the row {show(where)}")
        _require(_all_rows(lease) != before, f"delete() left the row {show(where)}")
        _require_exact(lease, before, "a delete")
        computed = {column.name for column in table.columns if column.computed}
        store.insert(table.name, [{name: value for name, value in row.items() if name not in computed}])
        _require(_entry(table.name, row) in _all_rows(lease), f"insert() did not bring back {show(row)}")
        _require_exact(lease, before, "putting a deleted row back")
        texts = [name for name, value in row.items() if isinstance(value, str) and name not in where]
        if not texts or table.column(texts[-1]).type not in ("text", "other") or texts[-1] in computed:
            return
        name = texts[-1]
        _require(store.update(table.name, where, {name: _AWKWARD}) == 1, "update() did not count one row")
        if not computed:  # such a column would have changed with the text
            _require(_entry(table.name, {**row, name: _AWKWARD}) in _all_rows(lease), f"{name} lost text")
        _require_exact(lease, before, "an update")
        _require("update" in [change.op for change in lease.changes()], "an edited row is not an update")


def mistakes(sample_repo: SampleRepo) -> None:
    """A row that is not there is the caller's mistake, and changes nothing"""
    with sample_repo.testbed.lease() as lease:
        table, row = _some_row(lease)
        where = _where(table, row)
        lease.world.drop(table.name, where)
        before = _all_rows(lease)
        try:
            lease.world.drop(table.name, where)
        except WorldUsageError:
            _require(_all_rows(lease) == before, "deleting a row that is not there changed the world")
        else:
            raise Broken("delete() counted a row that was not there")


def _failures(probes: Iterable[Probe], nothing: str) -> None:
    probes = list(probes)
    if not probes:
        raise NotApplicable(nothing)
    failed = [f"{probe.id} {probe.detail}" for probe in probes if probe.status == "failed"]
    _require(not failed, "\n".join(failed))


def canaries(sample_repo: SampleRepo) -> None:
    """The gate's canaries pass: isolation, reset, counters and read-only"""
    _failures((probe for probe in sample_repo.probes if probe.suite == "canary"), "the world holds no state of its own")


def tools(sample_repo: SampleRepo) -> None:
    """The sample's tools can be called, and an unknown one is refused"""
    relevant = (probe for probe in sample_repo.probes if probe.suite == "happy" or probe.id.endswith(":unknown-tool"))
    _failures(relevant, "the sample has no tools")


def threads(sample_repo: SampleRepo) -> None:
    """Leases on several threads see only their own writes"""

    def use(writing: bool) -> int:
        with sample_repo.testbed.lease() as lease:
            table, row = _some_row(lease)
            if writing:
                lease.world.drop(table.name, _where(table, row))
            return len(lease.changes())

    with ThreadPoolExecutor(3) as pool:
        counts = list(pool.map(use, [True, False] * 3))
    _require(counts[0] and counts == [counts[0], 0] * 3, f"writers and readers in turn saw {counts} changes")


def reuse(sample_repo: SampleRepo) -> None:
    """A later run opens the frozen baseline and finds the same rows"""
    with sample_repo.testbed.lease() as lease:
        before = _all_rows(lease)
    sample_repo.reopen()
    with sample_repo.testbed.lease() as lease:
        _require(_all_rows(lease) == before, "the rows differ. Does freeze() save all that open() needs?")


RULES: dict[str, Callable[[SampleRepo], None]] = {
    rule.__name__: rule for rule in (placeholders, tables, untouched, writes, mistakes, canaries, tools, threads, reuse)
}
