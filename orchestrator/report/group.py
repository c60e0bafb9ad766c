"""Several reporters as one."""

import threading
from collections.abc import Sequence

from orchestrator.plugin import Report, Reporter, Trial
from orchestrator.records.notes import PublicNote


class ReporterGroup(Reporter):
    """Passes each event on, one at a time. A reporter that breaks is named and dropped, and the run goes on."""

    def __init__(self, reporters: Sequence[Reporter] = ()) -> None:
        self._reporters = list(reporters)
        self._lock = threading.RLock()
        self.broken = False
        self.reads_passes = not reporters or any(reporter.reads_passes for reporter in reporters)

    def _forward(self, event: str, *args: object) -> None:
        with self._lock:
            for reporter in list(self._reporters):
                try:
                    getattr(reporter, event)(*args)
                except Exception as error:
                    self._reporters.remove(reporter)
                    if not isinstance(error, BrokenPipeError):  # a reader such as `head` may simply have left
                        self.broken = True
                    self.note(PublicNote(f"The reporter {reporter.id} broke: {type(error).__name__}", f": {error}"))

    def progress(self, activity: str, done: int, total: int) -> None:
        self._forward("progress", activity, done, total)

    def note(self, text: str) -> None:
        self._forward("note", str(text))  # plugins get a plain str, also for a PublicNote

    def gated(self, report: Report) -> None:
        self._forward("gated", report)

    def proved(self, report: Report) -> None:
        self._forward("proved", report)

    def trial(self, trial: Trial) -> None:
        self._forward("trial", trial)

    def finish(self, report: Report) -> None:
        self._forward("finish", report)
