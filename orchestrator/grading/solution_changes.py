"""Holds a run's changes against the solutions': `same_as_solution`, and collateral damage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.contract.checks import SameAsSolution
from orchestrator.contract.load import Contract
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.scope import Scope
from orchestrator.errors import InputError, WorldUsageError
from orchestrator.lease.changes import names_cover
from orchestrator.lease.lease import Shape
from orchestrator.records import results
from orchestrator.records.codes import COLLATERAL_DAMAGE, SAME_AS_SOLUTION, CheckCode
from orchestrator.records.results import CheckResult

from .allowances import Rule, read_rules
from .compare import Comparison, Difference
from .entries import check_entries, stated_comparisons
from .reference import Reference
from .run import Run

_MOST_DIFFERENCES_KEPT = 50


@dataclass(frozen=True)
class Lost:
    """A table or a column that one shape has and another lacks."""

    world: str
    table: str
    name: str
    """`table`, or `table.column`."""


def lost_between(before: Shape, after: Shape) -> Iterator[Lost]:
    for (world, name), table in before.items():
        if (world, name) not in after:
            yield Lost(world, name, name)
            continue
        remaining = {column.name for column in after[world, name].columns}
        for column in table.columns:
            if column.name not in remaining:
                yield Lost(world, name, f"{name}.{column.name}")


def equality_checks(contract: Contract, scenario: Scenario) -> list[SameAsSolution]:
    """Return the `same_as_solution` checks in force. There is one by default, unless another check reads the world."""
    stated = stated_comparisons(scenario)
    if stated:
        return [check for check in stated if check.same_as_solution]
    is_replaced = any(entry.preview.reads_world for entry in check_entries(contract, scenario).values())
    if is_replaced or not contract.file.worlds:
        return []
    return [SameAsSolution(same_as_solution=True)]


def compare_changes(
    contract: Contract, scenario: Scenario, references: Sequence[Reference], run: Run, scope: Scope
) -> list[CheckResult]:
    """Return a result for each equality check, and last the one for damage, against the solution that fits best."""
    try:
        rules = read_rules(scenario, scope, {**run.set_up.shape, **run.shape, **references[0].run.shape})
    except (WorldUsageError, InputError) as error:
        code: CheckCode = "unresolved" if isinstance(error, InputError) else "raised"
        return [CheckResult(name="may_change", key="may_change", status="broken", code=code, detail=str(error))]
    equalities = equality_checks(contract, scenario)
    fits = []
    for reference in references:
        comparison = _compare(reference, run, rules, needs_equality=bool(equalities))
        found = [_equality(check, comparison) for check in equalities]
        found.append(_damage(reference, run, comparison))
        failures = sum(result.status != "passed" for result in found)
        if not failures:
            return found
        fits.append(((failures, len(comparison.differences)), found))
    _, best = min(fits, key=lambda fit: fit[0])
    return best


def _compare(reference: Reference, run: Run, rules: Sequence[Rule], needs_equality: bool) -> Comparison:
    """A patient comparison may play the solution again, so it is made only where a difference would fail a trial."""
    if run.is_trial and needs_equality:
        return reference.compare(run, rules, patient=True)
    comparison = reference.compare(run, rules)
    if run.is_trial and comparison.damage:
        return reference.compare(run, rules, patient=True)
    return comparison


def _equality(check: SameAsSolution, comparison: Comparison) -> CheckResult:
    name = check.name or SAME_AS_SOLUTION
    return _result(name, SAME_AS_SOLUTION, "differs", comparison.describe(check.world), comparison.within(check.world))


def _damage(reference: Reference, run: Run, comparison: Comparison) -> CheckResult:
    dropped = _dropped(reference, run)
    for name in dropped:
        comparison.damage.insert(0, f"{name} was dropped")
    problem = comparison.describe_damage()
    if comparison.damaged_tables:
        tables = ", ".join(sorted(comparison.damaged_tables))
        problem += f"\nIf that is fine, add to the scenario:  may_change: [{tables}]"
    harmful = [difference for difference in comparison.differences if id(difference.actual) in comparison.harmful]
    return _result("no collateral damage", COLLATERAL_DAMAGE, "dropped" if dropped else "damage", problem, harmful)


def _dropped(reference: Reference, run: Run) -> list[str]:
    """Return the tables and columns that the run dropped, and that the solution does not."""
    kept = {key: table for key, table in run.set_up.shape.items() if key in reference.run.shape}
    dropped_by_solution = {lost.name for lost in lost_between(kept, reference.run.shape)}
    return [
        lost.name
        for lost in lost_between(kept, run.shape)
        if lost.name not in dropped_by_solution and not names_cover(run.ignore[lost.world], lost.table)
    ]


def _result(name: str, key: str, code: CheckCode, problem: str, differences: Sequence[Difference]) -> CheckResult:
    kept = [
        results.Difference(expected=difference.expected, actual=difference.actual, columns=list(difference.columns))
        for difference in differences[:_MOST_DIFFERENCES_KEPT]
    ]
    if not problem:
        return CheckResult(name=name, key=key, status="passed", code="holds", differences=kept)
    return CheckResult(name=name, key=key, status="failed", code=code, detail=problem, differences=kept)
