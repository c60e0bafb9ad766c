"""What a command was asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.records.results import Mode


@dataclass(frozen=True)
class Plan:
    command: str
    repo: Path
    sandbox: str | None = None
    jobs: int | None = None
    clock: str | None = None
    """The text of `--clock`."""
    names: Sequence[str] = ()
    tags: Sequence[str] = ()
    strict: bool = False
    update_snapshots: bool = False
    agents: Sequence[str] = ()
    trials: int = 1
    faults: Sequence[str] = ()
    min_pass_rate: float | None = None
    model: Mode | None = None
    shard: tuple[int, int] | None = None
    resume: bool = False
    failed: bool = False
    fail_fast: bool = False
    scheduler: str | None = None
    """The address of the Dask scheduler whose workers run the trials."""
    run: str = ""
    """The stored run that is regraded."""
    outputs: Sequence[Path] = ()
    """Files that reporters write, which the agent must not see."""
