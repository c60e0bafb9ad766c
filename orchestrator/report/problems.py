"""What went wrong in a command, each cause once, for the reports that a CI system shows."""

from collections import Counter
from dataclasses import dataclass

from orchestrator.errors import Exit
from orchestrator.plugin import Call, Report, Trial, show
from orchestrator.records.results import CheckResult, ScenarioProof, deciding_check
from orchestrator.wording import count

from .causes import group_by_cause, unpassed_checks

_MOST_CALLS = 20
_CHECK_STATUS_FOR_VERDICT = {"failed": "failed", "error": "broken", "unknown": "unknown"}


@dataclass(frozen=True)
class Location:
    """A line in a file of the user's."""

    file: str
    line: int


NOWHERE = Location("", 0)


@dataclass(frozen=True)
class Problem:
    kind: str
    """A verdict, a proof, `gate` or `stopped`."""
    subject: str
    summary: str
    """What happened to the subject, in orch's own words and with no one else's text."""
    text: str
    location: Location = NOWHERE


def cut(text: str, longest: int) -> str:
    if len(text) <= longest:
        return text
    return text[: longest - 1] + "…"


def _join_lines(*parts: str) -> str:
    return "\n".join(part for part in parts if part)


def _fits_verdict(check: CheckResult, trial: Trial) -> bool:
    return check.status == _CHECK_STATUS_FOR_VERDICT.get(trial.verdict)


def reasons(trial: Trial) -> str:
    """Return the trial's reason, and then each other check that did not pass. Those that fit the verdict lead."""
    quoted = deciding_check(trial)
    others = [check for check in unpassed_checks(trial) if check is not quoted]
    others.sort(key=lambda check: not _fits_verdict(check, trial))
    return _join_lines(trial.reason, *(f"{check.name}: {check.detail}" for check in others))


def _call_line(call: Call) -> str:
    if call.status == "ok":
        ending = show(call.result, 100)
    else:
        first_line = call.detail.partition("\n")[0]
        ending = f"{call.status}: {cut(first_line, 200)}"
    if call.fault:
        ending += f"  [fault: {call.fault}]"
    return f"{cut(str(call), 300)} → {ending}"


def transcript(trial: Trial) -> str:
    """Return what the user and the agent said in each turn, with the calls in between."""
    lines = []
    messages_sent = trial.messages[: len(trial.replies) + 1]
    for turn, message in enumerate(messages_sent, 1):
        lines.append(f"user   {show(message, 300)}")
        calls = [call for call in trial.calls if call.turn == turn]
        for call in calls[:_MOST_CALLS]:
            lines.append(f"       {_call_line(call)}")
        if len(calls) > _MOST_CALLS:
            lines.append(f"       … and {count(len(calls) - _MOST_CALLS, 'more call')}")
        if turn <= len(trial.replies):
            lines.append(f"agent  {show(trial.replies[turn - 1], 300)}")
    return "\n".join(lines)


def location_of(trial: Trial, scenario_location: Location) -> Location:
    """Return where the first check that fits the trial's verdict is written, or else where its scenario is."""
    fitting = [check for check in trial.checks if _fits_verdict(check, trial)]
    if fitting and fitting[0].file:
        return Location(fitting[0].file, fitting[0].line)
    return scenario_location


def scenario_locations(report: Report) -> dict[str, Location]:
    return {scenario.name: Location(scenario.file, scenario.line) for scenario in report.scenarios}


def _blocked(scenario: ScenarioProof) -> Problem:
    """If a tool has changed, that is where to look, and not the scenario."""
    summary = f"is blocked: {scenario.proof}"
    location = Location(scenario.file, scenario.line)
    for change in scenario.tool_changes[:1]:
        if change.tool:
            summary = f"is blocked: the tool {change.tool} has changed"
        if change.file:
            location = Location(change.file, change.line)
    return Problem(scenario.proof, scenario.name, summary, _join_lines(scenario.detail, *scenario.weak), location)


def obstacles(report: Report) -> list[Problem]:
    """Return all that is wrong outside the trials. Together with those, it accounts for every exit status above 1."""
    found = []
    if report.error:
        found.append(Problem("stopped", "orch", "stopped early", report.error))
    for probe in report.probes:
        if probe.status == "failed":
            found.append(Problem("gate", probe.id, "failed the gate", _join_lines(probe.detail, probe.fix)))
    for scenario in report.scenarios:
        if scenario.proof != "proved":
            found.append(_blocked(scenario))

    needs_explaining = report.exit_status > Exit.AGENT_FAILED or report.gate == "failed"
    has_ungraded_trial = any(trial.verdict in ("error", "unknown") for trial in report.trials)
    if needs_explaining and not found and not has_ungraded_trial:
        found.append(Problem("stopped", "orch", "stopped early", f"exit status {int(report.exit_status)}"))
    return found


def _trial_problem(alike: list[Trial], total: int, scenario_location: Location) -> Problem:
    """Describe the trials of one cause by the first. `total` counts all of that agent's trials of the scenario."""
    example = alike[0]
    subject = f"{example.scenario} · {example.agent}"
    if example.overlay:
        subject += f" · {example.overlay}"

    summary = "failed" if example.verdict == "failed" else f"ended in {example.verdict}"
    if total > 1:
        summary += f" in {len(alike):,} of {total:,} trials"
        if len(alike) > 1:
            summary += " like this one"
        summary += f" (trial {example.number})"

    text = f"{cut(reasons(example), 2000)}\n\n{transcript(example)}".strip()
    return Problem(example.verdict, subject, summary, text, location_of(example, scenario_location))


def problems(report: Report) -> list[Problem]:
    """Return every problem, the gravest first, since a reader may be shown only the first few."""
    locations = scenario_locations(report)
    totals = Counter((trial.scenario, trial.agent) for trial in report.trials)
    in_trials = []
    for alike in group_by_cause(report.trials):
        example = alike[0]
        total = totals[example.scenario, example.agent]
        in_trials.append(_trial_problem(alike, total, locations.get(example.scenario, NOWHERE)))
    in_trials.sort(key=lambda problem: problem.kind == "failed")
    return obstacles(report) + in_trials
