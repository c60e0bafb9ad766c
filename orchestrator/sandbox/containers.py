"""Containers that kinds ask for, such as a database server."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from orchestrator.plugin.errors import WorldUnavailable
from orchestrator.plugin.host import Container

from .janitor import Janitor


def server_container(
    janitor: Janitor, image: str, port: int, env: Mapping[str, str], command: Sequence[str], scratch: Sequence[str]
) -> AbstractContextManager[Container]:
    raise WorldUnavailable("this sandbox has no containers")
