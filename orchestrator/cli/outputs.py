"""Where a report goes."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from orchestrator.plugin.errors import InputError
from orchestrator.plugin.registry import installed
from orchestrator.plugin.text import suggest
from orchestrator.report.chorus import Chorus
from orchestrator.report.redacting import Redacting, redacted_error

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
        known, files = installed().reporters, [(name, getattr(self, name)) for name in ("junit", "html")]
        for report in self.reports or ():
            name, _, file = report.partition("=")
            if name not in known or not file:
                problem = f"there is no reporter {name}. {suggest(name, known)}" if file else "write it as ID=FILE."
                raise InputError(f"--report {report}: {problem}")
            files.append((name, Path(file)))
        return [(name, path) for name, path in files if path and not (name == "markdown" and is_step_summary(path))]

    @property
    def paths(self) -> list[Path]:
        return [path for _, path in self._files()]

    def open(self, current: Session, stack: ExitStack) -> Chorus:
        """Before any work, so that a file which cannot be written costs no run."""
        known = installed().reporters
        reporters = [known["terminal"](current.for_people), *github_reporters(current, stack)]
        for name, path in self._files():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                reporters.append(known[name](stack.enter_context(path.open("w", encoding="utf-8"))))
            except OSError as error:
                raise InputError(f"the {name} report {path} cannot be written ({error.strerror})") from None
        if self.redact:  # the session prints the error itself, once the stack is left
            stack.callback(lambda: setattr(current, "error", redacted_error(current.error)))
        chorus = Redacting if self.redact else Chorus
        return chorus([*reporters, *([known["json"](current.output)] if self.as_json else [])])
