"""What a trial keeps so that it can be compared again, and the run that a stored trial stands for."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from orchestrator.records.data import Change
from orchestrator.records.results import Trial
from orchestrator.values import jsonable

from .comparison.sides import row_name, table_of
from .run import Run


def set_up_rows(solution: Run, run: Run) -> list[Change]:
    """Return the set-up's rows in each table where the run touched or named one that no other lease will have."""
    if not run.made:
        return []
    usual = set(map(row_name, solution.made))
    deleted = {row_name(change) for change in run.trial.changes if change.op == "delete"}
    own = [change for change in run.made if row_name(change) not in usual]
    mentioned = str(jsonable([[change.row for change in run.trial.changes], [call.args for call in run.trial.calls]]))

    def is_needed(change: Change) -> bool:
        is_named = bool(change.key) and all(str(value) in mentioned for value in jsonable(change.key).values())
        return is_named or row_name(change) in deleted

    tables = {table_of(change) for change in own if is_needed(change)}
    return [change for change in run.made if table_of(change) in tables]


def as_stored(run: Run, stored: Trial, changes: Sequence[Change] | None = None) -> Run:
    """Give a run of the same scenario a stored trial's calls, times and set-up rows, and by default its changes."""
    kept_tables = set(map(table_of, stored.set_up_rows))
    made = [change for change in run.made if table_of(change) not in kept_tables] + stored.set_up_rows
    # A trial notes the real time. Its calls show whether its lease was on that clock, or on the scenario's.
    started = stored.started or run.started
    for call in stored.calls[:1]:
        if call.at and abs(call.at - started) > abs(call.at - run.started):
            started = run.started
    if stored.seed and not stored.calls and run.clock_can_move:
        started = run.started
    update = {"calls": stored.calls, "seed": stored.seed, "changes": stored.changes if changes is None else changes}
    return replace(
        run,
        trial=run.trial.model_copy(update=update),
        set_up=replace(run.set_up, made=made),
        started=started,
        ended=started + timedelta(seconds=stored.seconds),
    )
