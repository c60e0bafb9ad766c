"""What a reporter implements."""

from typing import ClassVar, TextIO

from orchestrator.records.results import Report, Trial


class Reporter:
    """Follows one command, and writes to `stream`. Calls come one at a time."""

    id: ClassVar[str]
    """What `--report ID=FILE` calls it."""

    reads_passes: bool = True
    """Whether `finish` needs the trials that passed. If no reporter does, they are only counted: each is a blank with
    its scenario, agent and verdict."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def progress(self, activity: str, done: int, total: int) -> None:
        """orch is at work. `total` is 0 when it is not known."""

    def note(self, text: str) -> None:
        """Something that the user should know and that is no result."""

    def gated(self, report: Report) -> None:
        """The report now has the worlds, the probes and the gate."""

    def proved(self, report: Report) -> None:
        """The report now has the scenarios."""

    def trial(self, trial: Trial) -> None:
        """A trial has ended."""

    def finish(self, report: Report) -> None:
        """The command has ended, whether or not it got far."""
