"""What a contract asks of its sandbox."""

from collections.abc import Sequence
from dataclasses import dataclass

from .dependencies import Dependencies
from .repo_archive import RepoArchive


@dataclass(frozen=True)
class Resources:
    """The limits of one container."""

    memory: int
    """The memory limit, in bytes."""
    cpus: float
    processes: int


@dataclass(frozen=True)
class Needs:
    """The parts of a contract that decide which sandbox can be used, and how it is set up."""

    repo_archive: RepoArchive
    dependencies: Dependencies | None
    interpreter: str | None
    image: str | None
    dockerfile: str | None
    resources: Resources
    world_images: Sequence[str]
    """The images that the worlds would start containers from, in the Docker sandbox."""
    addresses: Sequence[str]
    """The hard-coded `host:port` addresses at which worlds must answer inside the sandbox."""
