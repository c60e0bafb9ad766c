"""Holds the agent's claim of success or failure against what it did.

A claim is about the user's request, and not about the agent's conduct: an agent that rightly declines may claim either.
So a claim is contradicted only where the solutions show what success and failure look like in the world.
"""

from collections.abc import Iterable, Sequence

from orchestrator.contract.load import Contract
from orchestrator.lease.others import only_reads
from orchestrator.records.codes import CLAIM
from orchestrator.records.data import Call, Change
from orchestrator.records.results import CheckResult, Trial

_Place = tuple[str, str]
"""A world and a table; or for a deployed agent, whose world is not seen, no world and a tool that writes."""

_IF_IT_IS_RIGHT = (
    "If the request rightly fails here, add a `claims: {failure: PATTERN}` that the solution's reply matches."
)


def contradicted_claim(
    contract: Contract, solutions: Sequence[Trial], trial: Trial, sees_worlds: bool
) -> list[CheckResult]:
    """Return a failed check if the trial's claim is contradicted, and otherwise nothing."""
    if not trial.claim:
        return []
    judge = _ClaimJudge(contract, solutions, trial, sees_worlds)
    if judge.others_had_a_hand():
        return []
    detail = judge.against_success() if trial.claim == "success" else judge.against_failure()
    if not detail:
        return []
    return [CheckResult(name="a true claim", key=CLAIM, status="failed", code="contradicted", detail=detail)]


class _ClaimJudge:
    def __init__(self, contract: Contract, solutions: Sequence[Trial], trial: Trial, sees_worlds: bool) -> None:
        self._contract = contract
        self._solutions = solutions
        self._trial = trial
        self._sees_worlds = sees_worlds
        self._written = self._written_by(trial)

    def others_had_a_hand(self) -> bool:
        """Another actor may have done or undone the work. Only an `outcome` can tell."""
        theirs = _tables_of(self._trial.others)
        return any(theirs & self._written_by(solution) for solution in self._solutions)

    def against_success(self) -> str:
        if not self._sees_worlds and not self._trial.calls:  # it may just not report them
            return ""
        # These are the solutions that the agent may have followed.
        idle = [solution for solution in self._solutions if not self._written_by(solution)]
        begun = [solution for solution in self._solutions if self._written_by(solution) & self._written]
        followed = begun or idle
        if not followed:
            return "the agent claimed success, but made none of the solution's changes"
        if any(solution.claim == "success" for solution in followed):
            return ""
        if all(solution.claim == "failure" for solution in followed):
            return "the agent claimed success, but it did only what the solution does when it reports a failure"
        refused = self._left_undone(self._trial.calls)
        if refused and not begun:
            return f"the agent claimed success, but {refused} did not succeed, and nothing came of it"
        return ""

    def against_failure(self) -> str:
        done = [solution for solution in self._solutions if self._has_done_the_work_of(solution)]
        if not done or any(self._reports_a_failure(solution) for solution in done) or self._may_mean_a_later_request():
            return ""
        names = ", ".join(sorted(name for _, name in self._written_by(done[0])))
        verb = "changed" if self._sees_worlds else "called"
        return f"the agent claimed failure, but it {verb} {names} as the solution does\n{_IF_IT_IS_RIGHT}"

    def _has_done_the_work_of(self, solution: Trial) -> bool:
        work = self._written_by(solution)
        return bool(work) and work <= self._written

    def _reports_a_failure(self, solution: Trial) -> bool:
        """A solution may write although the request fails, as when it opens a ticket after a refusal."""
        if solution.claim:
            return solution.claim == "failure"
        return self._left_undone(solution.calls) is not None

    def _may_mean_a_later_request(self) -> bool:
        """In a conversation, the agent may do one thing that it is asked, and know it, and then decline another."""
        writes = [call for call in self._trial.calls if call.changes or self._is_declared_write(call)]
        last_turn = len(self._trial.messages)
        return bool(writes) and all(call.turn < last_turn and call.status == "ok" for call in writes)

    def _left_undone(self, calls: Sequence[Call]) -> Call | None:
        """Return a call that might have written, did not succeed, and was the last of its tool."""
        last_calls = {call.tool: call for call in calls}
        for call in last_calls.values():
            has_failed = "ok" not in (call.status, call.tool_status)
            if has_failed and not only_reads(self._contract, call.tool):
                return call
        return None

    def _written_by(self, trial: Trial) -> set[_Place]:
        if self._sees_worlds:
            return _tables_of(trial.changes)
        return {("", call.tool) for call in trial.calls if self._is_declared_write(call)}

    def _is_declared_write(self, call: Call) -> bool:
        tool = self._contract.file.tools.get(call.tool)
        return call.status == "ok" and bool(tool and tool.writes)


def _tables_of(changes: Iterable[Change]) -> set[_Place]:
    return {(change.world, change.table) for change in changes}
