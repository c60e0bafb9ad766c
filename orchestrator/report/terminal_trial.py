"""One trial that did not pass, as the terminal shows it: the conversation, and then what was wrong."""

from orchestrator.plugin import Call, Trial, show
from orchestrator.records.results import CheckResult, deciding_check
from orchestrator.wording import count

from .causes import outline, unpassed_checks
from .screen import BAD, DOUBT, Screen

_MOST_CALLS = 12
_MOST_CHANGES_BY_OTHERS = 3
_MOST_LOG_LINES = 6
_CALL_INDENT = 11


def show_trial(screen: Screen, trial: Trial) -> None:
    _show_conversation(screen, trial)
    for change in trial.others[:_MOST_CHANGES_BY_OTHERS]:
        screen.line(("    other  ", "dim"), str(change))
    if deciding_check(trial) is None:  # otherwise the reason only quotes a check, which is shown below
        screen.block(trial.reason, 4, "red")
        screen.block("\n".join(trial.log.splitlines()[-_MOST_LOG_LINES:]), 6, "dim")

    already_shown: set[str] = set()
    for check in unpassed_checks(trial):
        _show_check_heading(screen, trial, check)
        # An unexpected change is often collateral damage as well, and is listed only under the first check.
        unexpected = _unexpected_changes(check)
        repeated = tuple(unexpected & already_shown)
        lines = [line for line in check.detail.split("\n") if not line.endswith(repeated)]
        screen.block("\n".join(lines), 8)
        for change_text in unexpected:
            if any(line.endswith(change_text) for line in lines):  # a long list is cut short
                already_shown.add(change_text)


def _show_conversation(screen: Screen, trial: Trial) -> None:
    messages_sent = trial.messages[: len(trial.replies) + 1]
    for turn, message in enumerate(messages_sent, 1):
        screen.line(("    user   ", "dim"), show(message, 300))
        calls = [call for call in [*trial.calls, *trial.rejected_calls] if call.turn == turn]
        calls.sort(key=lambda call: call.started)
        for call in calls[:_MOST_CALLS]:
            _show_call(screen, call)
        if len(calls) > _MOST_CALLS:
            screen.block(f"… and {count(len(calls) - _MOST_CALLS, 'more call')}", _CALL_INDENT, "dim")
        if turn <= len(trial.replies):
            screen.line(("    agent  ", "dim"), show(trial.replies[turn - 1], 300))


def _show_call(screen: Screen, call: Call) -> None:
    if call.status == "ok":
        ending = (f" → {show(call.result, 100)}", "dim")
    else:
        first_line = call.detail.partition("\n")[0]
        ending = (f" → {call.status}: {first_line[:200]}", "yellow")
    fault = f"  [fault: {call.fault}]" if call.fault else ""
    screen.line(" " * _CALL_INDENT, str(call), ending, (fault, "magenta"))


def _show_check_heading(screen: Screen, trial: Trial, check: CheckResult) -> None:
    title = check.name
    if check.judged:
        title += " (judged)"
    if check.status != "failed":
        title += f" is {check.status}"
    mark = DOUBT if check.status == "unknown" else BAD
    screen.line("    ", mark, f" {title}")

    for outcome in trial.outcomes:
        if outcome.name == check.name:
            facts = [
                f"tool: {outcome.response or 'not called'}",
                f"agent: {outcome.claim or 'no claim'}",
                f"world: {outcome.state}",
                f"origin: {outcome.origin}",
            ]
            screen.block(" · ".join(facts), 8, "dim")


def _unexpected_changes(check: CheckResult) -> set[str]:
    """Return each change that the solution does not make, both in full and as a redacted report writes it."""
    texts = set()
    for difference in check.differences:
        if difference.expected is None and difference.actual is not None:
            texts.add(str(difference.actual))
            texts.add(outline(difference))
    return texts
