"""Several reporters as one."""

import threading
from collections.abc import Sequence

from orchestrator.plugin import Report, Reporter, Trial


class ReporterGroup(Reporter):
    """Passes each event on, one at a time. A reporter that breaks is named and dropped, and the run goes on."""

    def __init__(self, reporters: Sequence[Reporter] = ()) -> None:
        self._reporters = list(reporters)
        self._lock = threading.RLock()
        self.broken = False
        self.reads_passes = not reporters or any(one.reads_passes for one in reporters)

    def _tell(self, event: str, *args: object) -> None:
        with self._lock:
            for reporter in list(self._reporters):
                try:
                    getattr(reporter, event)(*args)
                except Exception as error:
                    self._reporters.remove(reporter)
                    self.broken |= not isinstance(error, BrokenPipeError)
                    self.note(f"The reporter {reporter.id} broke: {type(error).__name__}: {error}")

    def progress(self, activity: str, done: int, total: int) -> None:
        self._tell("progress", activity, done, total)

    def note(self, text: str) -> None:
        self._tell("note", text)

    def gated(self, report: Report) -> None:
        self._tell("gated", report)

    def proved(self, report: Report) -> None:
        self._tell("proved", report)

    def trial(self, trial: Trial) -> None:
        self._tell("trial", trial)

    def finish(self, report: Report) -> None:
        self._tell("finish", report)
