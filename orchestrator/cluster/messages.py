"""What the caller and a station say to each other, once they know that they run the same orch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from orchestrator.records.results import Mode
from orchestrator.trials.jobs import Overlay


@dataclass(frozen=True)
class Terms:
    """How to open a parcel, and what a worker must match. Paths are the caller's."""

    fingerprint: str
    repo: Path
    cwd: Path
    now: datetime
    sandbox: str
    confined: bool
    repo_archive: str
    """The digest of the agent's copy."""
    hidden: Sequence[Path]
    env_file: Path | None
    file_env: Mapping[str, str] = field(repr=False)
    variables: Sequence[str]
    """The names in `pass_env` that a local run would have had values for."""
    packages: Sequence[str]
    """Those that the agent takes from orch's own Python."""
    unreachable: Sequence[str]
    """The tools that the caller cannot load either."""


@dataclass(frozen=True)
class Ready:
    sandbox: str
    isolation: str


@dataclass(frozen=True)
class Order:
    scenario: str
    file: Path
    agent: str
    number: int
    overlay: Overlay
    mode: Mode
    options: Sequence[str]
    tape: Path
    recording: bytes | None


@dataclass(frozen=True)
class Outcome:
    trial: str
    events: str
    """Both as JSON."""
    recording: str | None


class Lost(Exception):
    """The worker, or the run's process on it, has gone."""


class Unfit(Exception):
    """The worker cannot do what it was asked, and says why."""
