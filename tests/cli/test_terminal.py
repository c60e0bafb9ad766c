"""What a person sees, on a terminal and in a log."""

import io
import os
import pty
import re
from contextlib import suppress

import pytest

from orchestrator.plugin import Reporter
from orchestrator.records.data import Change
from orchestrator.records.results import CheckResult, Difference, Report, ScenarioProof, Trial
from orchestrator.report.group import ReporterGroup
from orchestrator.report.screen import harmless
from orchestrator.report.terminal import Terminal
from orchestrator.runs.summary import conclude

WRONG = r"""
from library import tools

def wrong(message):
    tools.lend_book(book_id=10, member_id=1, days=8)
    return "[red]Done[/red] \x1b]0;title\x07"
"""


def test_a_failure_off_a_terminal_is_plain_and_shows_the_call_and_the_field(library):
    library.agents(WRONG, "wrong")
    result = library.orch("run")
    assert result.returncode == 1 and "\x1b" not in result.stdout + result.stderr
    assert "lend_book(book_id=10, member_id=1, days=8)" in result.stdout
    assert any("days" in line and "7" in line and "8" in line for line in result.stdout.splitlines())


def test_a_terminal_shows_progress_and_an_agents_text_stays_text(library):
    library.agents(WRONG, "wrong")
    ours, theirs = pty.openpty()
    shown = b""
    with library.start("run", stdout=theirs, stderr=theirs, env={"TERM": "xterm", "COLUMNS": "200"}) as process:
        os.close(theirs)
        with suppress(OSError):  # Linux ends a terminal's output with EIO
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 1 and b"preparing the sandbox" in shown
    assert b"[red]Done[/red]" in shown and b"\x1b]0;" not in shown
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l"), "the cursor is left hidden"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\x1b[2Jb\rc", r"a\x1b[2Jb\rc"),
        ("\u202eZoë ✓", r"\u202eZoë ✓"),
        ("a::b\n  ::error::x", "a::b\n  : :error::x"),
        ("##[error]x", "# #[error]x"),
    ],
)
def test_control_codes_and_ci_commands_are_shown_and_not_obeyed(text, shown):
    assert harmless(text) == shown


def test_a_reporter_that_breaks_is_named_and_the_others_go_on():
    class Brittle(Reporter):
        id = "brittle"

        def note(self, text):
            raise KeyError("colour")

    log = io.StringIO()
    group = ReporterGroup([Terminal(log), Brittle(log)])
    group.note("one")
    group.note("two")
    assert group.broken and log.getvalue() == "! one\n! The reporter brittle broke: KeyError: 'colour'\n! two\n"


def shown_for(trials):
    report = Report(trials=trials, scenarios=[ScenarioProof(name="s", proof="proved")])
    conclude(report, [])
    log = io.StringIO()
    Terminal(log).finish(report)
    return log.getvalue()


def test_trials_are_grouped_by_their_codes_however_the_reasons_are_worded():
    causes = [("model_unavailable", "down"), ("model_unavailable", "still down"), ("disk_full", "down")]
    trials = [
        Trial(scenario="s", agent="a", number=number, verdict="error", code=code, reason=reason)
        for number, (code, reason) in enumerate(causes, 1)
    ]
    assert re.findall(r"trial (\d): error", shown_for(trials)) == ["1", "3"]


def test_an_unexpected_change_that_is_also_damage_is_shown_once_however_it_is_labelled():
    change = Change("loans", "insert", None, {"id": 77})
    differences = [Difference(expected=None, actual=change)]
    checks = [
        CheckResult(name="same", status="failed", detail=f"surplus {change}", differences=differences),
        CheckResult(name="damage", status="failed", detail=f"{change}\nadvice", differences=differences),
    ]
    trial = Trial(scenario="s", agent="a", number=1, verdict="failed", code="check_failed", checks=checks)
    shown = shown_for([trial])
    assert shown.count(str(change)) == 1 and "advice" in shown
