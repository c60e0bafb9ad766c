"""The `Host` that kinds are given."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from orchestrator.plugin.host import Container, ServerFolder
from orchestrator.sandbox.containers import server_container
from orchestrator.sandbox.janitor import Janitor
from orchestrator.sandbox.servers import server_folder

from .slot import Keeper


class Machine(Keeper):
    def __init__(self, sandbox: str, repo: Path, janitor: Janitor) -> None:
        super().__init__()
        self.sandbox = sandbox
        self.repo = repo
        self.own = janitor.own
        self._janitor = janitor

    def server_folder(self) -> AbstractContextManager[ServerFolder]:
        return server_folder(self._janitor)

    def container(
        self,
        image: str,
        *,
        port: int,
        env: Mapping[str, str] | None = None,
        command: Sequence[str] = (),
        scratch: Sequence[str] = (),
    ) -> AbstractContextManager[Container]:
        return server_container(self._janitor, image, port, env or {}, command, scratch)
