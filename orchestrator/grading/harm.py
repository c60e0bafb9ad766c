"""Finds the failed checks that stand although the trial was cut short.

An agent whose provider goes down halfway has left work undone, and that is not its fault. What it has done wrongly by
then is. The two look alike in one case: a solution may pass through states that it does not end in, as when it makes a
draft and then submits it, or takes a lock and gives it back. A change that may be such a state is not held against it.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from orchestrator.records.codes import COLLATERAL_DAMAGE, SAME_AS_SOLUTION
from orchestrator.records.data import Change
from orchestrator.records.results import CheckResult, Difference, Trial
from orchestrator.values import frozen

_Table = tuple[str, str]


def certain_harm(checks: Sequence[CheckResult], solutions: Sequence[Trial], trial: Trial) -> list[CheckResult]:
    """Return those of the checks that would have failed however the agent had gone on."""
    passing_states = _PassingStates(solutions, trial)
    return [check for check in checks if check.status == "failed" and _is_certain(check, passing_states)]


def _is_certain(check: CheckResult, passing_states: "_PassingStates") -> bool:
    if check.code in ("forbidden", "dropped", "put_back", "too_early"):
        return True
    if check.key == COLLATERAL_DAMAGE and not check.differences:  # it is not about rows as they ended
        return True
    if check.key in (COLLATERAL_DAMAGE, SAME_AS_SOLUTION):
        return not all(passing_states.may_explain(difference) for difference in check.differences)
    return False


class _PassingStates:
    """What the solutions write on their way, and then write over or take back."""

    def __init__(self, solutions: Sequence[Trial], trial: Trial) -> None:
        self._solutions = solutions
        self._rewritten: defaultdict[_Table, set[str]] = defaultdict(set)
        """The columns that a solution writes more than once in one row."""
        self._taken_back: set[_Table] = set()
        """The tables in which a solution inserts a row and deletes it, or the other way round."""
        for solution in solutions:
            self._follow(solution)
        self._new_keys = {
            frozen(value)
            for change in trial.changes
            if change.op == "insert" and self._rewritten[change.world, change.table]
            for value in change.key.values()
        }
        """The keys of the agent's new rows that may be unfinished."""

    def _follow(self, solution: Trial) -> None:
        earlier: defaultdict[Hashable, list[Change]] = defaultdict(list)
        for call in solution.calls:
            for change in call.changes or ():
                table = change.world, change.table
                same_row = earlier[table, frozen(change.key)]  # with no key, all rows of a table look like one
                for other in same_row[-1:]:
                    if change.op != "update" and change.op != other.op:
                        self._taken_back.add(table)
                if change.op == "update":
                    written = {column for other in same_row for column in _written_columns(other)}
                    self._rewritten[table] |= written.intersection(change.columns)
                same_row.append(change)

    def may_explain(self, difference: Difference) -> bool:
        """Whether an agent that is doing the right thing could have left this difference."""
        actual = difference.actual
        if actual is None:
            return True
        table = actual.world, actual.table
        if table in self._taken_back and self._is_on_a_solutions_way(actual):
            return True
        if difference.expected is None and not (actual.op == "update" and self._is_on_a_solutions_way(actual)):
            return False
        written = _written_columns(actual)
        wrong = [column for column in difference.columns or written if column in written]
        return all(self._may_yet_be_put_right(actual, column) for column in wrong)

    def _is_on_a_solutions_way(self, change: Change) -> bool:
        """Whether a solution's call makes such a change: to the same row, unless the row is new."""
        for solution in self._solutions:
            for call in solution.calls:
                for other in call.changes or ():
                    is_alike = (other.world, other.table, other.op) == (change.world, change.table, change.op)
                    if is_alike and (change.op == "insert" or other.key == change.key):
                        return True
        return False

    def _may_yet_be_put_right(self, change: Change, column: str) -> bool:
        if column in self._rewritten[change.world, change.table]:
            return True
        # A reference to a new row is compared by that row's content, so it differs while that row is unfinished.
        return column.lower().endswith("id") and frozen(change.row.get(column)) in self._new_keys


def _written_columns(change: Change) -> list[str]:
    return change.columns if change.op == "update" else list(change.row)
