"""What a contract asks of its sandbox."""

from collections.abc import Sequence
from dataclasses import dataclass

from .dependencies import Dependencies
from .repo_archive import RepoArchive


@dataclass(frozen=True)
class Resources:
    memory: int
    """In bytes."""
    cpus: float
    processes: int


@dataclass(frozen=True)
class Needs:
    repo_archive: RepoArchive
    dependencies: Dependencies | None
    interpreter: str | None
    image: str | None
    dockerfile: str | None
    resources: Resources
    world_images: Sequence[str]
    """What the worlds would start containers of, in the Docker sandbox."""
    addresses: Sequence[str]
    """Hard-coded `host:port`s at which worlds answer inside."""
