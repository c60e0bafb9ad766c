"""A draft as a person reads it."""

from pathlib import Path

from orchestrator.draft.results import Drafted
from orchestrator.report.screen import BAD, DOUBT, GOOD, Screen
from orchestrator.wording import count

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def _coverage(screen: Screen, drafted: Drafted) -> None:
    width = min(50, max(len(one.name) for one in drafted.coverage))
    for one in drafted.coverage:
        names = ", ".join(one.scenarios[:3]) + f" and {len(one.scenarios) - 3} more" * (len(one.scenarios) > 3)
        by = (names, "dim") if names else ("not covered", "yellow")
        screen.line(GOOD if names else BAD, f" {one.what:<8} {one.name:<{width}}  ", by)
    screen.line(f"  {sum(bool(one.scenarios) for one in drafted.coverage)} of {len(drafted.coverage)} covered")


def show_proposal(screen: Screen, drafted: Drafted, repo: Path) -> None:
    for change in drafted.changes:
        screen.line()
        for line in change.diff(repo).rstrip("\n").split("\n"):
            screen.line((line, _COLOURS.get(line[:1], "")))
    screen.line()
    for note in drafted.notes:
        screen.block(note, 0)
    for conflict in drafted.conflicts:
        screen.line(BAD, " ", ("conflict ", "bold"), f"{conflict.tool}: {conflict.detail}")
    for dropped in drafted.dropped:
        gist = " ".join(dropped.reason.splitlines()[:2])[:200]
        screen.line(DOUBT, " ", ("dropped  ", "bold"), f"{dropped.name}: {gist}")
    for question in drafted.open_questions:
        screen.line(DOUBT, " ", ("open     ", "bold"), question["question"])
    if drafted.coverage:
        _coverage(screen, drafted)
    effort = drafted.effort
    if effort.reply:
        screen.line((f"{effort.model}: ", "bold"), effort.reply[:1500].replace("\n", "\n  "))
    if effort.turns:
        screen.line(
            (f"{count(effort.turns, 'turn')}, {count(effort.input_tokens + effort.output_tokens, 'token')}", "dim")
        )
