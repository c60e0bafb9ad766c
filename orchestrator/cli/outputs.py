"""Where a report goes."""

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
    as_json: bool
    reports: Sequence[str] | None = None
    """Each as ID=FILE."""
    junit: Path | None = None
    html: Path | None = None
    redact: bool = False

    def _files(self) -> list[tuple[str, Path]]:
        """Each with its reporter. A `--report` that names none is left out."""
        files = [("junit", self.junit), ("html", self.html)]
        for name, _, file in (report.partition("=") for report in self.reports or ()):
            if file and name in installed().reporters:
                files.append((name, Path(file)))
        return [(name, path) for name, path in files if path and not (name == "markdown" and is_step_summary(path))]

    def _check(self) -> None:
        known = installed().reporters
        for report in self.reports or ():
            name, _, file = report.partition("=")
            if name not in known or not file:
                problem = f"there is no reporter {name}. {suggest(name, known)}" if file else "write it as ID=FILE."
                raise InputError(f"--report {report}: {problem}")

    def replace_stale(self, command: str, error: str, status: int, inputs: Sequence[str] = ()) -> None:
        """CI would publish an earlier run's files as this one's. One that is among the `inputs` is left as it is."""
        report = Report(command=command, error=error, exit_status=status)
        for name, path in self._files():
            if os.path.isfile(path) and os.path.realpath(path) not in map(os.path.realpath, inputs):
                with suppress(OSError), path.open("w", encoding="utf-8") as stream:
                    ReporterGroup([installed().reporters[name](stream)]).finish(
                        redacted(report) if self.redact else report
                    )

    @contextmanager
    def never_stale(self, command: str, inputs: Sequence[str] = ()) -> Iterator[None]:
        try:
            yield
        except OrchError as error:
            self.replace_stale(command, str(error), error.exit_status, inputs)
            raise

    @property
    def paths(self) -> list[Path]:
        return [path for _, path in self._files()]

    def open(self, current: Session, stack: ExitStack) -> ReporterGroup:
        """Before any work, so that a file which cannot be written costs no run."""
        self._check()
        known = installed().reporters
        reporters = [known["terminal"](current.for_people), *github_reporters(current, stack)]
        for name, path in self._files():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                reporters.append(known[name](stack.enter_context(path.open("w", encoding="utf-8"))))
            except OSError as error:
                raise InputError(f"the {name} report {path} cannot be written ({error.strerror})") from None
        if self.redact:  # the session prints the error itself, once the stack is left
            current.document = current.document and {**current.document, "redacted": True}
            stack.callback(lambda: setattr(current, "error", redacted_error(current.error)))
        chorus = Redacting if self.redact else ReporterGroup
        return chorus([*reporters, *([known["json"](current.output)] if self.as_json else [])])
