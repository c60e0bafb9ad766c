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
from orchestrator.records.codes import COLLATERAL_DAMAGE, SAME_AS_SOLUTION, CheckCode
from orchestrator.records.definitions import SCHEMA
from orchestrator.records.results import CheckResult, Masked

from .comparison.allowances import Rule, read_rules
from .comparison.examining import Finding
from .comparison.explaining import Explained
from .comparison.history import Misstep, put_back, too_early
from .comparison.outcome import MOST_SHOWN, describe, describe_damage, differences, masked
from .comparison.settling import Settler
from .entries import stated_comparisons
from .reference import Reference
from .run import Run
from .unfinished_work import doubt_about_unfinished_work

_MOST_DIFFERENCES_KEPT = 50
_TOO_EARLY = "If it need not wait, add that way to the scenario under  alternatives:"


@dataclass(frozen=True)
class Compared:
    checks: Sequence[CheckResult]
    """A result for each equality check, and last the one for damage."""
    masked: Sequence[Masked] = ()

    @property
    def faults(self) -> tuple[int, int, int]:
        """What makes one solution a worse fit than another."""
        statuses = [check.status for check in self.checks]
        return statuses.count("failed"), statuses.count("unknown"), sum(len(one.differences) for one in self.checks)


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
    """Return the `same_as_solution` checks in force. There is one by default, whatever else the scenario checks."""
    stated = stated_comparisons(scenario)
    if stated:
        return [check for check in stated if check.same_as_solution]
    return [SameAsSolution(same_as_solution=True)] if contract.file.worlds else []


def compare_changes(
    contract: Contract, scenario: Scenario, references: Sequence[Reference], run: Run, scope: Scope
) -> Compared:
    """Compare with the solution that fits best."""
    try:
        schemas = {(world, SCHEMA.name): SCHEMA for world in contract.file.worlds}
        rules = read_rules(scenario, scope, {**run.set_up.shape, **run.shape, **references[0].run.shape, **schemas})
    except (WorldUsageError, InputError) as error:
        code: CheckCode = "unresolved" if isinstance(error, InputError) else "raised"
        return Compared(
            [CheckResult(name="may_change", key="may_change", status="broken", code=code, detail=str(error))]
        )
    equalities = equality_checks(contract, scenario)
    worlds = {world for check in equalities for world in ([check.world] if check.world else contract.file.worlds)}
    # A simulated user may say at once what the solution has to ask for.
    has_fixed_turns = scenario.file.user is None

    settlers = [(Settler(reference.replays, run, rules, worlds), reference) for reference in references]
    settlers.sort(key=lambda found: len(found[0].at_first_sight.findings))
    fits = []
    for settler, reference in settlers:
        explained = settler.settle()
        unfinished = doubt_about_unfinished_work(contract, reference.run, run)
        checks = [_equality(check, explained, unfinished) for check in equalities]
        checks.append(_damage(reference, run, explained, rules, has_fixed_turns))
        fits.append(Compared(checks, masked(explained.excuses)))
        if all(check.status == "passed" for check in checks):
            break
    return min(fits, key=lambda fit: fit.faults)


def _deciding(findings: Sequence[Finding]) -> Sequence[Finding]:
    """A doubt is not worth reading beside a difference that is sure."""
    return [finding for finding in findings if not finding.doubt] or findings


def _equality(check: SameAsSolution, explained: Explained, unfinished: str) -> CheckResult:
    name = check.name or SAME_AS_SOLUTION
    findings = _deciding([finding for finding in explained.findings if check.world in (None, finding.change.world)])
    if not findings and unfinished:
        return CheckResult(name=name, key=SAME_AS_SOLUTION, status="unknown", code="unfinished", detail=unfinished)
    if not findings:
        return CheckResult(name=name, key=SAME_AS_SOLUTION, status="passed", code="holds")
    doubt = findings[0].doubt
    return CheckResult(
        name=name,
        key=SAME_AS_SOLUTION,
        status="unknown" if doubt else "failed",
        code=doubt or "differs",
        detail=describe(findings, len(explained.examination.expected.changes)),
        differences=differences(findings)[:_MOST_DIFFERENCES_KEPT],
    )


def _damage(
    reference: Reference, run: Run, explained: Explained, rules: Sequence[Rule], has_fixed_turns: bool
) -> CheckResult:
    examination = explained.examination
    findings = _deciding([finding for finding in explained.findings if finding.is_damage])
    rows = differences(findings)
    dropped = _dropped(reference, run, rules)
    undone = list(put_back(examination, rules))
    early = list(too_early(examination, rules)) if has_fixed_turns else []

    result = CheckResult(name="no collateral damage", key=COLLATERAL_DAMAGE, status="passed", code="holds")
    lines = [f"{name} was dropped" for name in dropped]
    lines += [describe_damage(row) for row in rows[:MOST_SHOWN]]
    lines += [f"{misstep.change}  ({misstep.remark})" for misstep in [*undone, *early][:MOST_SHOWN]]
    if not lines:
        return result
    hidden = len(dropped) + len(rows) + len(undone) + len(early) - len(lines)
    if hidden:
        lines.append(f"… and {hidden:,} more")

    result.differences = rows[:_MOST_DIFFERENCES_KEPT]
    doubt = findings[0].doubt if findings and not (dropped or undone or early) else None
    if doubt:
        lines.append(findings[0].advice)
        return result.model_copy(update={"status": "unknown", "code": doubt, "detail": "\n".join(lines)})
    lines += _advice(explained, findings, undone)
    if early:
        lines.append(_TOO_EARLY)
    code: CheckCode = "damage"
    if dropped:
        code = "dropped"
    elif early:
        code = "too_early"
    elif undone:
        code = "put_back"
    return result.model_copy(update={"status": "failed", "code": code, "detail": "\n".join(lines)})


def _advice(explained: Explained, findings: Sequence[Finding], undone: Sequence[Misstep]) -> list[str]:
    tables = {finding.change.table for finding in findings} | {misstep.change.table for misstep in undone}
    # Allowing more of what the solution makes would allow paying twice, which is no advice to give.
    tables -= {change.table for change in explained.examination.expected.changes if change.op == "insert"}
    if not tables:
        return []
    return [f"If that is fine, add to the scenario:  may_change: [{', '.join(sorted(tables))}]"]


def _dropped(reference: Reference, run: Run, rules: Sequence[Rule]) -> list[str]:
    """Return the tables and columns that the run dropped, unless the solution does or a rule allows it."""
    kept = {key: table for key, table in run.set_up.shape.items() if key in reference.run.shape}
    allowed = {lost.name for lost in lost_between(kept, reference.run.shape)}
    for change in run.trial.changes:
        if change.table == SCHEMA.name and change.op == "delete" and any(rule.fits(change) for rule in rules):
            allowed.add(change.row["name"] if change.row["type"] == "table" else "{table}.{name}".format(**change.row))
    return [
        lost.name
        for lost in lost_between(kept, run.shape)
        if lost.name not in allowed and not names_cover(run.ignore[lost.world], lost.table)
    ]
