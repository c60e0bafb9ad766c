"""When a run takes place, on the clock of its worlds."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Instant:
    """All that is needed to bring back the time of a run."""

    now: datetime
    """What `${now}` stands for, and where a lease starts unless its scenario has a `clock`."""
    built: datetime | None = None
    """When the baseline's build began. None if any baseline from earlier that day will do, or the clock was not set."""
