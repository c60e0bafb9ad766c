"""When a run takes place, on the clock of its worlds."""

from dataclasses import dataclass

from pydantic import AwareDatetime


@dataclass(frozen=True)
class Instant:
    """All that is needed to bring back the time of a run."""

    now: AwareDatetime
    """What `${now}` stands for, and where a lease starts unless its scenario has a `clock`."""
    built: AwareDatetime | None = None
    """When the baseline's build began. None if any baseline from earlier that day will do, or the clock was not set."""

    def __str__(self) -> str:
        return f"{self.now:%Y-%m-%dT%H:%M:%SZ}"
