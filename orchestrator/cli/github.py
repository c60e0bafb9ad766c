"""The reports that a GitHub Actions job gets without asking."""

import os
from contextlib import ExitStack
from pathlib import Path

from orchestrator.plugin.reporters import Reporter
from orchestrator.report.annotations import Annotations
from orchestrator.report.markdown import StepSummary
from orchestrator.report.screen import DOUBT, Screen

from .session import Session

_SUMMARY_VARIABLE = "GITHUB_STEP_SUMMARY"


def is_step_summary(path: Path) -> bool:
    """Return whether the path is the job's summary, which gets the Markdown anyway and must not be overwritten."""
    summary = os.environ.get(_SUMMARY_VARIABLE)
    if not summary:
        return False
    return os.path.realpath(summary) == os.path.realpath(path)


def github_reporters(current: Session, stack: ExitStack) -> list[Reporter]:
    reporters: list[Reporter] = []
    if os.environ.get("GITHUB_ACTIONS") == "true":
        reporters.append(Annotations(current.for_people))  # the runner reads standard error too
    summary = os.environ.get(_SUMMARY_VARIABLE)
    if summary:
        try:
            stream = stack.enter_context(Path(summary).open("a", encoding="utf-8"))  # noqa: SIM115
            reporters.append(StepSummary(stream))
        except OSError as error:  # such as in a container that has the job's variables and not its files
            problem = f"{summary} ({_SUMMARY_VARIABLE}) cannot be written ({error.strerror})"
            Screen(current.for_people).line(DOUBT, f" {problem}, so there will be no summary.")
    return reporters
