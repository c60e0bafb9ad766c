"""Where a command's reports go."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError, OrchError
from orchestrator.records.results import Report
from orchestrator.registry import installed
from orchestrator.report.group import ReporterGroup
from orchestrator.report.redacting import Redacting, redacted, redacted_error
from orchestrator.wording import suggest

from .github import github_reporters, is_step_summary
from .session import Session


@dataclass(frozen=True)
class Outputs:
    """The options that choose a command's reports."""

    as_json: bool
    reports: Sequence[str] | None = None
    """Each as ID=FILE."""
    junit: Path | None = None
    html: Path | None = None
    redact: bool = False

    @property
    def paths(self) -> list[Path]:
        return [path for _, path in self._files()]

    def _files(self) -> list[tuple[str, Path]]:
        """Return each reporter's id and file. A `--report` that names no reporter is left out."""
        files = []
        if self.junit:
            files.append(("junit", self.junit))
        if self.html:
            files.append(("html", self.html))
        for option in self.reports or ():
            name, _, file = option.partition("=")
            if not file or name not in installed().reporters:
                continue
            if name == "markdown" and is_step_summary(Path(file)):
                continue
            files.append((name, Path(file)))
        return files

    def _check_report_options(self) -> None:
        known = installed().reporters
        for option in self.reports or ():
            name, _, file = option.partition("=")
            if not file:
                raise InputError(f"--report {option}: write it as ID=FILE.")
            if name not in known:
                raise InputError(f"--report {option}: there is no reporter {name}. {suggest(name, known)}")

    def replace_stale(self, command: str, error: str, status: int, inputs: Sequence[str] = ()) -> None:
        """Write the error over the report files of an earlier run, which CI would publish as this one's.

        A file that is among the command's `inputs` is left as it is.
        """
        report = Report(command=command, error=error, exit_status=status)
        if self.redact:
            report = redacted(report)
        for name, path in self._files():
            if not os.path.isfile(path):
                continue
            if any(os.path.realpath(path) == os.path.realpath(given) for given in inputs):
                continue
            with suppress(OSError), path.open("w", encoding="utf-8") as stream:
                reporter = installed().reporters[name](stream)
                ReporterGroup([reporter]).finish(report)

    @contextmanager
    def replacing_stale_on_error(self, command: str, inputs: Sequence[str] = ()) -> Iterator[None]:
        try:
            yield
        except OrchError as error:
            self.replace_stale(command, str(error), error.exit_status, inputs)
            raise

    def open(self, current: Session, stack: ExitStack) -> ReporterGroup:
        """Open every report. Call this before any work, so that a file which cannot be written costs no run."""
        self._check_report_options()
        known = installed().reporters
        reporters = [known["terminal"](current.for_people), *github_reporters(current, stack)]
        for name, path in self._files():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                stream = stack.enter_context(path.open("w", encoding="utf-8"))
                reporters.append(known[name](stream))
            except OSError as error:
                raise InputError(f"the {name} report {path} cannot be written ({error.strerror})") from None
        if self.as_json:
            reporters.append(known["json"](current.output))
        if not self.redact:
            return ReporterGroup(reporters)

        if current.document:
            current.document["redacted"] = True
        stack.callback(_redact_error, current)  # the session prints the error itself, once the stack is left
        return Redacting(reporters)


def _redact_error(current: Session) -> None:
    current.error = redacted_error(current.error, current.status)
