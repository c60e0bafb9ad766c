"""The `Host` that kinds are given."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from orchestrator.plugin.host import Container, ServerFolder
from orchestrator.sandbox.containers import server_container
from orchestrator.sandbox.docker.services import Services
from orchestrator.sandbox.janitor import Janitor
from orchestrator.sandbox.repo_archive import RepoArchive
from orchestrator.sandbox.servers import server_folder

from .slot import KeptResources


class LocalHost(KeptResources):
    """The machine that orch runs on. Closing it ends all that the kinds have kept on it."""

    def __init__(self, sandbox: str, repo_archive: RepoArchive, janitor: Janitor, services: Services) -> None:
        super().__init__()
        self.sandbox = sandbox
        self.repo = repo_archive.repo
        self.own = janitor.own
        self.image = services.image
        self.build = services.build
        self._janitor = janitor
        self._repo_archive = repo_archive

    @contextmanager
    def repo_copy(self) -> Iterator[Path]:
        with self._janitor.folder() as folder:
            self._repo_archive.extract(folder / "repo")
            yield folder / "repo"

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
        clock: bool = False,
    ) -> AbstractContextManager[Container]:
        return server_container(self._janitor, image, port, env or {}, command, scratch, clock)
