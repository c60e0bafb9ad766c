"""Grades one run, whether of an agent, a solution, a mutant or nobody."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from orchestrator.contract.checks import AnyCheck, Judge, SameAsSolution
from orchestrator.contract.scenario import Scenario
from orchestrator.errors import InputError, WorldUsageError
from orchestrator.lease.changes import names_cover
from orchestrator.lease.lease import Lease, Shape
from orchestrator.lease.restore import restore
from orchestrator.plugin.checks import Check
from orchestrator.records.results import CheckResult
from orchestrator.records.results import Difference as Stored

from .allowances import read_rules
from .checking import located, name_and_goal, run_check, underlying
from .compare import Comparison, Difference
from .outcomes.judging import Judgement
from .play import Run
from .reference import Reference, saved_by

SAME = "same_as_solution"
COLLATERAL = "no collateral damage"
_MOST_KEPT = 50


def equality_checks(scenario: Scenario, lease: Lease) -> list[SameAsSolution]:
    checks = [underlying(lease, written).preview for written in scenario.file.checks]
    if stated := [check for check in checks if isinstance(check, SameAsSolution)]:
        return [check for check in stated if check.same_as_solution]
    replaced = any(getattr(check, "reads_world", True) for check in checks)
    return [] if replaced or not lease.contract.file.worlds else [SameAsSolution(same_as_solution=True)]


def _lost(before: Shape, after: Shape) -> Iterator[tuple[str, str, str]]:
    """The world, table and name of each table and column that is in one shape and not in the next."""
    for (world, name), table in before.items():
        if (world, name) not in after:
            yield world, name, name
            continue
        left = {column.name for column in after[world, name].columns}
        yield from ((world, name, f"{name}.{column.name}") for column in table.columns if column.name not in left)


def _mentions(text: str, names: Sequence[str]) -> bool:
    return any(re.search(rf"(?<!\w){re.escape(name.rpartition('.')[2])}(?!\w)", text, re.IGNORECASE) for name in names)


def _result(name: str, problem: str, found: Sequence[Difference]) -> CheckResult:
    status: Literal["passed", "failed"] = "failed" if problem else "passed"
    kept = [Stored(expected=one.expected, actual=one.actual, columns=list(one.columns)) for one in found[:_MOST_KEPT]]
    return CheckResult(name=name, status=status, detail=problem, differences=kept)


def _against(
    reference: Reference, run: Run, comparison: Comparison, equalities: Sequence[SameAsSolution]
) -> list[CheckResult]:
    kept = {key: table for key, table in run.shape_before.items() if key in reference.run.shape}
    dropped_too = {name for *_, name in _lost(kept, reference.run.shape)}
    for world, table, name in _lost(kept, run.shape):
        if name not in dropped_too and not names_cover(reference.masks.ignore[world], table):
            comparison.damage.insert(0, f"{name} was dropped")
    damage = comparison.describe_damage()
    if comparison.damaged_tables:
        damage += (
            f"\nIf that is fine, add to the scenario:  may_change: [{', '.join(sorted(comparison.damaged_tables))}]"
        )
    results = [
        _result(check.name or SAME, comparison.describe(check.world), comparison.within(check.world))
        for check in equalities
    ]
    harmful = [one for one in comparison.differences if id(one.actual) in comparison.harmful]
    return [*results, _result(COLLATERAL, damage, harmful)]


def _overlap(run: Run) -> str:
    history = run.lease.recorder.history
    doubtful = history.made_by("unknown") if history else []
    return (
        f"the agent and another actor were at work at once, so this may be either's: {doubtful[0]}" if doubtful else ""
    )


def _doubt(run: Run, check: AnyCheck) -> str:
    """Why a check on the world cannot be held against the agent. Other actors' changes are first taken back."""
    if not (run.trial.others and isinstance(check, Check) and check.reads_world):
        return ""
    if (doubt := _overlap(run)) or not check.reads_rows:
        return doubt
    assert run.lease.recorder.history
    tables = ", ".join(sorted(table for _, table in restore(run.lease, run.lease.recorder.history.without_others())))
    return tables and f"another actor's changes to {tables} could not be told apart from the agent's"


def judge_outcome(references: Sequence[Reference], run: Run, index: int, is_trial: bool) -> CheckResult:
    """This also adds the outcome to the trial."""
    watch = run.watches[index]
    calls = [call for one in references for call in one.run.trial.calls if call.status == "ok"]
    writers = {call.tool for call in calls if any(map(watch.readback.concerns, call.changes or ()))}
    named = watch.readback.outcome.tool
    tools = {named} if named else writers or {call.tool for one in references for call in one.writing_calls}
    solution = next((one for one in references if tools & {call.tool for call in one.run.trial.calls}), None)

    def repeats(tool: str) -> bool | None:
        return solution.repeats_safely(tool) if is_trial and solution and tool in tools else None

    name, goal = name_and_goal(run.lease, run.scenario.file.checks[index])
    judgement = Judgement(watch, run.trial, tools, repeats, run.lease.limits.check_time)
    run.trial.outcomes.append(judgement.result(name))
    return judgement.check(run.trial.outcomes[-1], goal)


def grade(scenario: Scenario, references: Sequence[Reference], run: Run, patient: bool = False) -> list[CheckResult]:
    """Checks can use the results that the first solution saved. The solution that fits best is the one reported."""
    lease, first = run.lease, references[0].run
    scope = lease.scope.plus(saved_by(references))
    absent = [name for *_, name in _lost(first.shape, run.shape)]
    results = []
    for index, written in enumerate(scenario.file.checks):
        if index in run.settled:
            result = run.settled[index]
        elif isinstance(underlying(lease, written).preview, Judge | SameAsSolution):  # a trial asks its own judge
            continue
        elif index in run.watches:
            result = judge_outcome(references, run, index, patient)
        elif doubt := _doubt(run, underlying(lease, written).preview):
            name, goal = name_and_goal(lease, written)
            result = CheckResult(name=name, status="unknown", detail=doubt, goal=goal)
        else:
            result = run_check(lease, written, run.trial, scope)
            # It worked on the solution's tables, so the table that it misses is one that this run failed to leave.
            if result.status == "broken" and _mentions(result.detail.removeprefix(str(written.place)), absent):
                result = result.model_copy(update={"status": "failed"})
        results.append(located(lease, written, result))
    if not lease.stores:
        return results
    try:
        rules = read_rules(scenario, scope, {**run.shape_before, **run.shape, **first.shape})
    except (WorldUsageError, InputError) as error:
        return [*results, CheckResult(name="may_change", status="broken", detail=str(error))]
    equalities = equality_checks(scenario, lease)
    outcomes = []
    for reference in references:
        comparison = reference.compare(run, rules, patient and bool(equalities))
        if patient and not equalities and comparison.damage:  # only now is a difference worth another play
            comparison = reference.compare(run, rules, patient)
        against = _against(reference, run, comparison, equalities)
        outcomes.append((sum(one.status != "passed" for one in against), len(comparison.differences), against))
        if not outcomes[-1][0]:
            break
    *equal, collateral = min(outcomes, key=lambda outcome: outcome[:2])[2]
    if doubt := _overlap(run):  # damage that is surely the agent's stands
        unknown = {"status": "unknown", "detail": doubt}
        equal = [one.model_copy(update=unknown) for one in equal]
        collateral = collateral if collateral.status == "failed" else collateral.model_copy(update=unknown)
    return [*results, *equal, collateral]
