"""Containers that run the repo's own services beside a sandbox; see `Runtime.annex`."""

import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Launch:
    """How to run an image. Whatever is None is as the image has it."""

    image: str
    env: Mapping[str, str] = field(default_factory=dict)
    entrypoint: Sequence[str] | None = None
    command: Sequence[str] | None = None
    user: str | None = None
    workdir: str | None = None
    copies: Mapping[str, Path] = field(default_factory=dict)
    """For a path inside, the file or folder of the host that is copied there. Containers share a folder's copy."""
    volumes: Mapping[str, str] = field(default_factory=dict)
    """For a path inside, the name of a new volume. Containers that give the same name share it."""
    scratch: Sequence[str] = ()
    """Folders in memory."""


class Guest(Protocol):
    @property
    def exit_status(self) -> int | None:
        """None while it runs."""

    def log(self) -> str:
        """The last lines that it printed."""

    def healthy(self, test: Sequence[str] | None, seconds: float) -> bool:
        """Run a Docker health test once, such as `["CMD", "true"]`. With None, the image's, if it has one."""


class Annex(Protocol):
    """One loopback, shared by its containers, and no other network."""

    def expose(self, port: int, route: int) -> None:
        """Answer at `port` as the sandbox does at `route`, which is one of some world's `Neighbour.ports`."""

    def set_clock(self, offset: timedelta) -> None:
        """Set the time of the containers that are run from now on; see `Runtime.follow_clock`."""

    def run(self, launch: Launch) -> Guest: ...

    def connect(self, port: int) -> socket.socket:
        """Raises `ConnectionError` if nothing listens there."""


@dataclass(frozen=True)
class Neighbour:
    """Another world of the lease."""

    kind: str
    placeholders: Mapping[str, object]
    ports: Sequence[int]
    """Where it answers in the sandbox. A world that is files or memory has none."""
    addresses: Sequence[str]
    """See `Kind.addresses`."""
