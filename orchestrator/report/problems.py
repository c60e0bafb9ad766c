"""What went wrong in a command, each cause once, for the reports that a CI system shows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.errors import Exit
from orchestrator.plugin import Report, Trial, show
from orchestrator.records.results import CheckResult
from orchestrator.wording import count

_MOST_CALLS = 20
_DECIDES = {"failed": "failed", "error": "broken", "unknown": "unknown"}


@dataclass(frozen=True)
class Problem:
    kind: str
    """A verdict, a proof, `gate` or `stopped`."""
    subject: str
    summary: str
    """In orch's own words, with no one else's text."""
    text: str
    file: str = ""
    line: int = 0


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))


def _failing(trial: Trial) -> list[CheckResult]:
    """The one that decided the verdict comes first."""
    failing = [check for check in trial.checks if check.status != "passed"]
    return sorted(failing, key=lambda check: check.status != _DECIDES.get(trial.verdict))


def reasons(trial: Trial) -> str:
    told = [f"{check.name}: {check.detail}" for check in _failing(trial)]
    return _lines(trial.reason, *(one for one in told if not trial.reason.endswith(one)))


def transcript(trial: Trial) -> str:
    lines = []
    for turn, message in enumerate(trial.messages[: len(trial.replies) + 1], 1):
        lines.append(f"user   {show(message, 300)}")
        calls = [call for call in trial.calls if call.turn == turn]
        for call in calls[:_MOST_CALLS]:
            why = cut(call.detail.partition("\n")[0], 200)
            ending = show(call.result, 100) if call.status == "ok" else f"{call.status}: {why}"
            lines.append(f"       {cut(str(call), 300)} → {ending}" + f"  [fault: {call.fault}]" * bool(call.fault))
        if len(calls) > _MOST_CALLS:
            lines.append(f"       … and {count(len(calls) - _MOST_CALLS, 'more call')}")
        lines += [f"agent  {show(reply, 300)}" for reply in trial.replies[turn - 1 : turn]]
    return "\n".join(lines)


def place_of(trial: Trial, scenario: tuple[str, int]) -> tuple[str, int]:
    """Where the check that decided it is written, or else its scenario."""
    for check in _failing(trial)[:1]:
        if check.file and check.status == _DECIDES.get(trial.verdict):
            return check.file, check.line
    return scenario


def scenario_places(report: Report) -> defaultdict[str, tuple[str, int]]:
    return defaultdict(lambda: ("", 0), {one.name: (one.file, one.line) for one in report.scenarios})


def obstacles(report: Report) -> list[Problem]:
    """All that is wrong outside the trials. With them, it accounts for every exit status above 1."""
    found = [Problem("stopped", "orch", "stopped early", report.error)] if report.error else []
    for probe in report.probes:
        if probe.status == "failed":
            found.append(Problem("gate", probe.id, "failed the gate", _lines(probe.detail, probe.fix)))
    for one in report.scenarios:
        if one.proof != "proved":
            text = _lines(one.detail, *one.weak)
            found.append(Problem(one.proof, one.name, f"is blocked: {one.proof}", text, one.file, one.line))
    explained = found or any(trial.verdict in ("error", "unknown") for trial in report.trials)
    if not explained and (report.exit_status > Exit.AGENT_FAILED or report.gate == "failed"):
        found.append(Problem("stopped", "orch", "stopped early", f"exit status {int(report.exit_status)}"))
    return found


def _ways(report: Report) -> Iterator[Problem]:
    places, totals = scenario_places(report), defaultdict[tuple[str, str], int](int)
    alike: defaultdict[tuple[object, ...], list[Trial]] = defaultdict(list)
    for trial in report.trials:
        totals[trial.scenario, trial.agent] += 1
        if trial.verdict != "passed":
            checks = [(check.name, check.line) for check in _failing(trial)]
            codes = [one.code for outcome in trial.outcomes for one in outcome.diagnoses]
            cause = trial.verdict, trial.overlay, trial.reason.partition("\n")[0].partition(":")[0], *checks, *codes
            alike[trial.scenario, trial.agent, *cause].append(trial)
    for trials in alike.values():
        first = trials[0]
        subject = f"{first.scenario} · {first.agent}" + f" · {first.overlay}" * bool(first.overlay)
        summary = "failed" if first.verdict == "failed" else f"ended in {first.verdict}"
        if (total := totals[first.scenario, first.agent]) > 1:
            summary += f" in {len(trials):,} of {total:,} trials" + " like this one" * (len(trials) > 1)
            summary += f" (trial {first.number})"
        text = f"{cut(reasons(first), 2000)}\n\n{transcript(first)}".strip()
        yield Problem(first.verdict, subject, summary, text, *place_of(first, places[first.scenario]))


def problems(report: Report) -> list[Problem]:
    """The gravest first, since a reader may be shown only the first few."""
    return [*obstacles(report), *sorted(_ways(report), key=lambda one: one.kind == "failed")]
