"""The reports that a GitHub Actions job gets without asking."""

import os
from contextlib import ExitStack
from pathlib import Path

from orchestrator.plugin.reporters import Reporter
from orchestrator.report.annotations import Annotations
from orchestrator.report.markdown import StepSummary
from orchestrator.report.screen import DOUBT, Screen

from .session import Session

_SUMMARY = "GITHUB_STEP_SUMMARY"


def is_step_summary(path: Path) -> bool:
    """That file gets the Markdown anyway, and must not be overwritten."""
    return bool(summary := os.environ.get(_SUMMARY)) and os.path.realpath(summary or "") == os.path.realpath(path)


def github_reporters(current: Session, stack: ExitStack) -> list[Reporter]:
    reporters: list[Reporter] = []
    if os.environ.get("GITHUB_ACTIONS") == "true":
        reporters.append(Annotations(current.for_people))  # the runner reads standard error too
    if summary := os.environ.get(_SUMMARY):
        try:
            reporters.append(StepSummary(stack.enter_context(Path(summary).open("a", encoding="utf-8"))))  # noqa: SIM115
        except OSError as error:  # such as in a container that has the job's variables and not its files
            why = f" {summary} ({_SUMMARY}) cannot be written ({error.strerror}), so there will be no summary."
            Screen(current.for_people).line(DOUBT, why)
    return reporters
