"""Run a service of the repo's own Compose file, for the kinds that serve tools.

Compose only reads the file. orch starts the containers itself, so that each lease gets its own, with no port on the
host and no way out of the sandbox.
"""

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
    """Return the service for one lease. Call it from `Kind.open`.

    `port` is the one in the container. With None, the file has to name it.
    """
    from .stack import Stack

    if isinstance(ref, str):
        ref = ComposeService(service=ref)
    return Stack(host, runtime, ref.service, ref.file, uses, port)
