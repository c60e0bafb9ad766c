"""A draft as a person reads it."""

from pathlib import Path

from orchestrator.draft.results import Covered, Drafted
from orchestrator.report.screen import BAD, DOUBT, GOOD, Screen
from orchestrator.wording import count

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def _show_coverage(screen: Screen, coverage: list[Covered]) -> None:
    width = min(50, max(len(item.name) for item in coverage))
    for item in coverage:
        label = f" {item.what:<8} {item.name:<{width}}  "
        if not item.scenarios:
            screen.line(BAD, label, ("not covered", "yellow"))
            continue
        names = ", ".join(item.scenarios[:3])
        if len(item.scenarios) > 3:
            names += f" and {len(item.scenarios) - 3} more"
        screen.line(GOOD, label, (names, "dim"))
    covered = [item for item in coverage if item.scenarios]
    screen.line(f"  {len(covered)} of {len(coverage)} covered")


def show_proposal(screen: Screen, drafted: Drafted, repo: Path) -> None:
    for change in drafted.changes:
        screen.line()
        for line in change.diff(repo).rstrip("\n").split("\n"):
            screen.line((line, _DIFF_COLOURS.get(line[:1], "")))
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
        _show_coverage(screen, drafted.coverage)
    effort = drafted.effort
    if effort.reply:
        screen.line((f"{effort.model}: ", "bold"), effort.reply[:1500].replace("\n", "\n  "))
    if effort.turns:
        tokens = effort.input_tokens + effort.output_tokens
        screen.line((f"{count(effort.turns, 'turn')}, {count(tokens, 'token')}", "dim"))
