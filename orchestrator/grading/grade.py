"""The grade phase: every check on one run, whether of an agent, a solution, a mutant or nobody."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.contract.checks import waits
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.scope import Scope
from orchestrator.lease.lease import Lease
from orchestrator.lease.restore import restore
from orchestrator.plugin.checks import AskModel, Solution
from orchestrator.records.codes import COLLATERAL_DAMAGE
from orchestrator.records.data import Call
from orchestrator.records.results import CheckResult, Masked, OutcomeResult, Trial

from .checking import Checked, CheckInput, run_entry
from .claims import contradicted_claim
from .entries import CheckEntry, check_entries
from .reference import Reference, saved_by
from .run import Run, Watched
from .solution_calls import compare_calls, gap_in_reported_calls, saved_from_calls
from .solution_changes import compare_changes, lost_between
from .unrecorded_calls import doubt_about_calls


@dataclass(frozen=True)
class JudgeModel:
    """The model that checks may ask."""

    ask: AskModel
    censor: Callable[[Trial], Trial]
    """Returns a trial without what that model's provider must not see."""


@dataclass(frozen=True)
class Grades:
    checks: Sequence[CheckResult] = ()
    outcomes: Sequence[OutcomeResult] = ()
    masked: Sequence[Masked] = ()


def grade(
    lease: Lease,
    scenario: Scenario,
    references: Sequence[Reference],
    run: Run,
    judge: JudgeModel | None = None,
    kept: Mapping[int, Checked] = {},
) -> Grades:
    """Run the scenario's checks, then compare with the solutions, and last run the checks that need a model.

    Those are left out if there is no `judge`. In a regrade, `kept` has the results that stand, by the check's index.
    """
    grader = _Grader(lease, scenario, references, run)
    entries = check_entries(lease.contract, scenario)
    # A check that waits sees the worlds as all left them, so it goes before any for which others' changes are undone.
    found = dict(kept)
    for index, entry in entries.items():
        if waits(entry.preview) and not entry.preview.needs_model and index not in found:
            found[index] = grader.check(index, entry)
    for index, entry in entries.items():
        if not entry.preview.needs_model:
            grader.add(found.get(index) or grader.check(index, entry))
    for result in grader.compare_with_solutions():
        grader.add(Checked(result))
    if run.is_trial and not grader.outcomes:  # an outcome holds the claim against its own rows
        solutions = [reference.run.trial for reference in references]
        grader.checks += contradicted_claim(lease.contract, solutions, run.trial, lease.has_sandbox)
    for index, entry in entries.items():
        if entry.preview.needs_model and index in kept:
            grader.add(kept[index])
        elif entry.preview.needs_model and judge:
            grader.add(grader.check(index, entry, judge))
    return Grades(grader.checks, grader.outcomes, grader.masked)


def grade_unsettled_watches(lease: Lease, scenario: Scenario, references: Sequence[Reference], run: Run) -> Grades:
    """For a run whose worlds were lost: return the results of the checks which that left `unknown` as they watched."""
    grader = _Grader(lease, scenario, references, run)
    for index, entry in check_entries(lease.contract, scenario).items():
        if index in run.watched and not entry.preview.needs_model:
            checked = grader.check(index, entry)
            if checked.result.status == "unknown":
                grader.add(checked)
    return Grades(grader.checks, grader.outcomes)


class _Grader:
    def __init__(self, lease: Lease, scenario: Scenario, references: Sequence[Reference], run: Run) -> None:
        self.checks: list[CheckResult] = []
        self.outcomes: list[OutcomeResult] = []
        self.masked: Sequence[Masked] = ()
        self._lease = lease
        self._scenario = scenario
        self._references = references
        self._run = run
        self._scope = self._scope_with_saved_results()
        self._absent = [lost.name for lost in lost_between(references[0].run.shape, run.shape)]

    def add(self, checked: Checked) -> None:
        self.checks.append(checked.result)
        if checked.outcome:
            self.outcomes.append(checked.outcome)

    def check(self, index: int, entry: CheckEntry, judge: JudgeModel | None = None) -> Checked:
        gap = gap_in_reported_calls(entry.preview, self._run)
        if gap:
            return Checked(entry.result("unknown", "unreported", gap))
        doubt = self._take_back_others_changes(entry)
        if doubt:
            return Checked(entry.result("unknown", "other_actor", doubt))

        trial = self._run.trial.model_copy(update={"outcomes": list(self.outcomes)})
        solutions: Sequence[Solution] = self._references
        if not self._run.is_trial:
            solutions = [_SolutionInProof(reference.calls, reference.writing_calls) for reference in self._references]
        given = CheckInput(
            trial=judge.censor(trial) if judge else trial,
            scope=self._scope,
            solutions=solutions,
            watched=self._run.watched.get(index, Watched()),
            ask=judge.ask if judge else None,
            absent=self._absent,
        )
        checked = run_entry(self._lease, entry, given)
        if waits(entry.preview) and self._lease.recorder.injector.stale and checked.result.status != "broken":
            # A check that heeds the fault has said so in its own words.
            detail = checked.result.detail if checked.result.status == "unknown" else "the readback is stale"
            return Checked(entry.result("unknown", "stale", detail), checked.outcome)
        if self._run.is_trial:
            doubt = doubt_about_calls(self._lease.contract, entry.preview, checked.result, trial)
            if doubt:
                return Checked(entry.result("unknown", "unreported", doubt))
        return checked

    def compare_with_solutions(self) -> list[CheckResult]:
        lease = self._lease
        if not lease.has_sandbox:
            return compare_calls(lease.contract, self._scenario, self._run, lease.scope)
        if not lease.stores:
            return []
        compared = compare_changes(lease.contract, self._scenario, self._references, self._run, self._scope)
        self.masked = compared.masked
        overlap = self._overlap()
        return [_doubted(result, overlap) for result in compared.checks] if overlap else list(compared.checks)

    def _scope_with_saved_results(self) -> Scope:
        scope = self._lease.scope
        if self._lease.has_sandbox:
            return scope.plus(saved_by(self._references, self._run.trial.calls if self._run.is_trial else ()))
        if self._run.is_trial:  # no solution could be played, so the results are those that the agent reported
            return scope.plus(saved_from_calls(self._scenario, self._run.trial.calls, scope))
        return scope

    def _overlap(self) -> str:
        """Describe a change that may be either the agent's or another actor's, if there is one."""
        history = self._lease.recorder.history
        doubtful = history.made_by("unknown") if history else []
        if not doubtful:
            return ""
        return f"the agent and another actor were at work at once, so this may be either's: {doubtful[0]}"

    def _take_back_others_changes(self, entry: CheckEntry) -> str:
        """Let a check on the world see the agent's work alone. Return why that cannot be done, if it cannot."""
        check = entry.preview
        if not self._run.trial.others or not check.reads_world or waits(check):  # a watch is told who made each change
            return ""
        overlap = self._overlap()
        if overlap or not check.reads_rows:
            return overlap
        history = self._lease.recorder.history
        assert history
        tables = sorted(table for _, table in restore(self._lease, history.without_others()))
        if not tables:
            return ""
        return f"another actor's changes to {', '.join(tables)} could not be told apart from the agent's"


def _doubted(result: CheckResult, overlap: str) -> CheckResult:
    """Damage that is surely the agent's stands. No other comparison can be settled."""
    is_sure_damage = result.key == COLLATERAL_DAMAGE and result.status == "failed"
    if is_sure_damage or result.status == "broken":
        return result
    return result.model_copy(update={"status": "unknown", "code": "other_actor", "detail": overlap})


@dataclass(frozen=True)
class _SolutionInProof:
    calls: Sequence[Call]
    writing_calls: Sequence[Call]

    def repeats_safely(self, tool: str) -> None:
        """Nobody reads that of a proof, so it is not worth a play."""
