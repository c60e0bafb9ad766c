"""What the caller and a runner say to each other, once they know that they run the same orch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.contract.clock import RunClock
from orchestrator.models.changed_tools import Pinned
from orchestrator.records.results import Mode
from orchestrator.trials.jobs import Overlay


@dataclass(frozen=True)
class RunManifest:
    """How to open a run's archive, and what a worker must match. Paths are the caller's."""

    fingerprint: str
    """The digest of the whole archive."""
    repo: Path
    cwd: Path
    clock: RunClock
    sandbox: str
    confined: bool
    repo_archive: str
    """The digest of the agent's copy."""
    hidden: Sequence[Path]
    """The files and folders that a worker gets but the agent must not see."""
    env_file: Path | None
    file_env: Mapping[str, str] = field(repr=False)
    variables: Sequence[str]
    """The names in `pass_env` that a local run would have had values for."""
    packages: Sequence[str]
    """The packages that the agent takes from orch's own Python."""
    unreachable: Sequence[str]
    """The tools that the caller cannot load either."""


@dataclass(frozen=True)
class Ready:
    """A worker's answer once it can run trials: the sandbox that it uses."""

    sandbox: str
    isolation: str


@dataclass(frozen=True)
class TrialRequest:
    """One trial for a worker to run. Paths are the caller's."""

    scenario: str
    file: Path
    agent: str
    number: int
    overlay: Overlay
    mode: Mode
    options: Sequence[str]
    recording_path: Path
    recording: bytes | None
    """The recording to replay, if there is one."""
    recorded_seed: str
    pinned: Pinned


@dataclass(frozen=True)
class TrialResult:
    """A finished trial and its events, both as JSON, and the recording that it made."""

    trial: str
    events: str
    recording: str | None


class WorkerLost(Exception):
    """The worker, or the run's process on it, has gone."""


class WorkerUnfit(Exception):
    """The worker cannot do what it was asked, and says why."""
