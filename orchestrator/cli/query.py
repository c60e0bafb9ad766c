"""`orch query`: one read of a fresh world, or of the state in which a trial ended, with no gate."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orchestrator.contract.clock import clock_of_run
from orchestrator.contract.secrets import secrets_of
from orchestrator.errors import InputError
from orchestrator.lease.lease import Lease
from orchestrator.plugin.kinds import Store
from orchestrator.project.workspace import Workspace
from orchestrator.records.results import Report, Trial
from orchestrator.report.screen import DOUBT, Screen, harmless
from orchestrator.runs.regrade import end_state
from orchestrator.runs.selection import full_name, trials_named
from orchestrator.runs.store import find_run, load_run
from orchestrator.wording import count, show

from .documents import empty_document
from .fresh_lease import fresh_lease
from .session import session
from .sqlite_copy import query_a_copy

_WIDEST_COLUMN = 60

_Rows = Sequence[Sequence[Any]]


def _chosen_trial(stored: Report, name: str | None) -> Trial:
    """Return the first trial of that name that did not pass, or else the first."""
    candidates = trials_named(stored, name)
    for trial in candidates:
        if trial.verdict != "passed":
            return trial
    return candidates[0]


@contextmanager
def _lease_at_trials_end(repo: Path, sandbox: str | None, run: str, trial_name: str | None) -> Iterator[Lease]:
    stored = load_run(find_run(repo, run))
    trial = _chosen_trial(stored, trial_name)
    workspace = Workspace(repo, sandbox, clock_of_run(stored, trial))
    (scenario,) = workspace.scenarios_of(stored, {trial.scenario})
    with fresh_lease(workspace, scenario) as lease:
        unrestored = end_state(lease, scenario, secrets_of(workspace.contract).reveal(trial))
        screen = Screen(sys.stderr)
        screen.line((f"{full_name(trial)} ({trial.verdict}) of {stored.run}", "dim"))
        for _, table in sorted(unrestored):
            screen.line(DOUBT, f" {table} could not be brought back as it was. See `changes` in orch report --json.")
        yield lease


def _query(lease: Lease, world_name: str | None, sql: str) -> tuple[Sequence[str], _Rows]:
    world = lease.world[world_name] if world_name else lease.world
    store = lease.stores[world.name]
    has_own_sql = type(store).query is not Store.query
    if has_own_sql:
        return store.query(sql, (), lease.query_limits)
    return query_a_copy(world, sql, lease.query_limits)


def _distinct_names(columns: Sequence[str]) -> list[str]:
    """Number the repeats. A join can give two columns one name, and a JSON row would keep only the last."""
    names: list[str] = []
    for column in columns:
        name = column
        number = 1
        while name in names or (number > 1 and name in columns):
            number += 1
            name = f"{column}_{number}"
        names.append(name)
    return names


def _cell_text(value: Any) -> str:
    if value is None:
        return "NULL"
    text = value if isinstance(value, str) else show(value, 10_000).strip('"')
    return harmless(text).replace("\n", "\\n")


def _show_table(screen: Screen, columns: Sequence[str], rows: _Rows) -> None:
    lines = []
    for row in [columns, *rows]:
        lines.append([_cell_text(value) for value in row])
    widths = []
    for cells in zip(*lines, strict=True):
        longest = max(len(cell) for cell in cells)
        widths.append(min(longest, _WIDEST_COLUMN))
    for index, line in enumerate(lines):
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        screen.line((text, "bold" if index == 0 else ""))
    screen.line((f"({count(len(rows), 'row')})", "dim"))


def run_query(
    repo: Path,
    sandbox: str | None,
    clock: str | None,
    sql: str,
    world: str | None,
    run: str | None,
    trial: str | None,
    as_json: bool,
) -> None:
    with session(as_json, empty_document("query")) as current:
        if clock is not None and (run or trial):
            raise InputError("--clock does not go with --run or --trial, as a trial has its own time. Leave it out.")
        if run or trial:
            leasing = _lease_at_trials_end(repo, sandbox, run or "last", trial)
        else:
            leasing = fresh_lease(Workspace(repo, sandbox, clock))
        with leasing as lease:
            columns, rows = secrets_of(lease.contract).hide(_query(lease, world, sql))
        columns = _distinct_names(columns)
        current.document = {
            "version": 1,
            "columns": columns,
            "rows": [dict(zip(columns, row, strict=True)) for row in rows],
        }
        if not as_json:
            _show_table(Screen(current.output), columns, rows)
