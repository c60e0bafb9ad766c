"""Runs a service of the repo's own Compose file, for the kinds that serve tools."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from orchestrator.plugin import Host, Options, Runtime

if TYPE_CHECKING:
    from orch_kinds.serving.service import Service


class ComposeService(Options):
    service: str
    """The service's name in the file."""
    file: str | None = None
    """The Compose file, from the repo's root. Without it, the one that Compose would find there."""


ComposeRef = str | ComposeService


def compose_service(host: Host, runtime: Runtime, ref: ComposeRef, uses: Sequence[str], port: int | None) -> "Service":
    """Call it from `Kind.open`. `port` is the one in the container; with None, the file has to name it."""
    from .service import Stack

    named = ComposeService(service=ref) if isinstance(ref, str) else ref
    return Stack(host, runtime, named.service, named.file, uses, port)
