"""One trial, arranged for the page's templates."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.records.data import Call
from orchestrator.records.results import CheckResult, Difference, ModelTurn, OutcomeResult, Trial, deciding_check
from orchestrator.wording import count, show

from ..problems import cut

_LONGEST_GIST = 240


@dataclass(frozen=True)
class Heading:
    """A trial's line in the list. The script reads the cells in this order."""

    verdict: str
    scenario: str
    agent: str
    number: str
    faults: str
    gist: str


def heading(trial: Trial) -> Heading:
    faults_met = dict.fromkeys(call.fault for call in trial.calls if call.fault)
    faults = trial.overlay or ", ".join(faults_met)
    return Heading(trial.verdict, trial.scenario, trial.agent, f"#{trial.number}", faults, gist(trial))


def gist(trial: Trial) -> str:
    """Return the trial's reason in one line."""
    check = deciding_check(trial)
    if check and check.differences:  # the fields that differ say more than the start of a long row
        text = _difference_text(check.differences[0])
        if len(check.differences) > 1:
            text += f" (and {len(check.differences) - 1} more)"
        return text[:_LONGEST_GIST]
    first_lines = trial.reason.split("\n")[:2]
    return cut(" ".join(first_lines), _LONGEST_GIST)


def _difference_text(difference: Difference) -> str:
    if difference.expected is None:
        return f"unexpected: {difference.actual}"
    if difference.actual is None:
        return f"missing: {difference.expected}"
    if not difference.columns:
        return f"differs: {difference.actual}"
    mismatches = []
    for column in difference.columns:
        expected = show(difference.expected.row.get(column), 40)
        actual = show(difference.actual.row.get(column), 40)
        mismatches.append(f"{column}: expected {expected}, got {actual}")
    return f"{difference.actual.table}.{'; '.join(mismatches)}"


def has_own_reason(trial: Trial) -> bool:
    """Return whether the trial's reason says something that none of its checks does."""
    return bool(trial.reason) and deciding_check(trial) is None


def detail_lists_diagnoses(check: CheckResult) -> bool:
    """Return whether the check's detail repeats its outcome's diagnoses, as that of orch's own `outcome` does."""
    return bool(check.detail) and check.key in ("outcome", "")  # orch 0.1 stored no key


def events(trial: Trial) -> Iterator[tuple[str, str | Call | ModelTurn]]:
    """Yield what was said and done, in order, each after its kind: `user`, `agent`, `call` or `model`."""
    turns = set(range(1, len(trial.replies) + 2))
    turns.update(call.turn for call in trial.calls)
    turns.update(model_turn.turn for model_turn in trial.turns if model_turn.by != "judge")
    for turn in sorted(turns):
        yield from _events_in_turn(trial, turn)
    if trial.reply and not trial.replies:
        yield "agent", trial.reply
    for model_turn in trial.turns:
        if model_turn.by == "judge":
            yield "model", model_turn


def _events_in_turn(trial: Trial, turn: int) -> Iterator[tuple[str, str | Call | ModelTurn]]:
    model_turns = [model_turn for model_turn in trial.turns if model_turn.turn == turn]
    for model_turn in model_turns:
        if model_turn.by == "user":
            yield "model", model_turn
    if 0 < turn <= len(trial.messages):
        yield "user", trial.messages[turn - 1]

    steps: list[Call | ModelTurn] = [model_turn for model_turn in model_turns if model_turn.by == "agent"]
    steps += [call for call in trial.calls if call.turn == turn]
    for step in sorted(steps, key=lambda step: step.started):
        kind = "call" if isinstance(step, Call) else "model"
        yield kind, step
    if 0 < turn <= len(trial.replies):
        yield "agent", trial.replies[turn - 1]


def timeline_seconds(trial: Trial) -> float:
    """Return the time that the timeline's bars span. It is never 0, as the template divides by it."""
    steps: list[Call | ModelTurn] = [*trial.calls, *trial.turns]
    return max((step.started + step.seconds for step in steps), default=0) or 1


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:,.1f} s"


def call_statuses(trial: Trial) -> str:
    """Return how the trial's calls ended, such as "2 ok, 1 refused"."""
    statuses = Counter(call.status for call in trial.calls)
    return ", ".join(f"{number:,} {status}" for status, number in statuses.items()) or "not called"


def world_state(outcome: OutcomeResult) -> str:
    """Return what the world shows of an outcome, such as "satisfied, by another actor (1 row)"."""
    text: str = outcome.state
    if outcome.origin == "other_actor":
        text += ", by another actor"
    if outcome.found is not None:
        text += f" ({count(outcome.found, 'row')})"
    return text


def columns(difference: Difference) -> list[tuple[str, bool]]:
    """Return each column, and whether it is at fault. Those at fault come first."""
    changes = [change for change in (difference.expected, difference.actual) if change]
    at_fault = difference.columns
    if not at_fault and len(changes) == 1:  # the whole change is missing or unexpected
        at_fault = changes[0].columns
    names = list(at_fault)
    for change in changes:
        names += change.row
    return [(name, name in at_fault) for name in dict.fromkeys(names)]
