"""Why a trial did not pass, in a form by which every report groups the trials that went wrong alike."""

from dataclasses import dataclass

from orchestrator.records.results import CheckResult, DiagnosisCode, Difference, Stop, Trial, Verdict, deciding_check


@dataclass(frozen=True)
class Cause:
    """One way in which an agent went wrong in a scenario. Whole messages would differ by each trial's values."""

    scenario: str
    agent: str
    overlay: str
    verdict: Verdict
    code: str
    other_error: str
    """How the reason opens, for the one code that covers unrelated errors. Each of them has to be shown."""
    stopped: Stop | None
    deciding_check: str | None
    checks: tuple[tuple[str, int], ...]
    """The name and line of each check that did not pass."""
    diagnoses: tuple[DiagnosisCode, ...]


def unpassed_checks(trial: Trial) -> list[CheckResult]:
    return [check for check in trial.checks if check.status != "passed"]


def cause_of(trial: Trial) -> Cause:
    diagnoses: list[DiagnosisCode] = []
    for outcome in trial.outcomes:
        diagnoses += [diagnosis.code for diagnosis in outcome.diagnoses]
    deciding = deciding_check(trial)
    return Cause(
        scenario=trial.scenario,
        agent=trial.agent,
        overlay=trial.overlay,
        verdict=trial.verdict,
        code=trial.code,
        other_error=trial.reason.partition(":")[0] if trial.code == "not_run" else "",
        stopped=trial.stopped,
        deciding_check=deciding.name if deciding else None,
        checks=tuple((check.name, check.line) for check in unpassed_checks(trial)),
        diagnoses=tuple(diagnoses),
    )


def group_by_cause(trials: list[Trial]) -> list[list[Trial]]:
    """Group the trials that did not pass, in the order in which each cause was first met."""
    groups: dict[Cause, list[Trial]] = {}
    for trial in trials:
        if trial.verdict != "passed":
            groups.setdefault(cause_of(trial), []).append(trial)
    return list(groups.values())


def outline(difference: Difference) -> str:
    """Describe a difference from the solution by its table and columns, without any value."""
    change = difference.actual or difference.expected
    if change is None:
        return ""
    if difference.actual is None:
        label = "missing"
    elif difference.expected is None:
        label = "unexpected"
    else:
        label = "differs"
    columns = difference.columns
    if not columns and change.op == "update":
        columns = change.columns
    text = f"{label:<12}{change.op} {change.table}"
    return f"{text}: {', '.join(columns)}" if columns else text
