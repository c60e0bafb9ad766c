"""What a kind can use of the machine that orch runs on. Nothing made through it outlives orch."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Server(Protocol):
    def alive(self) -> bool: ...

    def log(self) -> str:
        """The last lines that it printed."""

    def set_clock(self, offset: timedelta) -> None:
        """Put its time of day this far from the real one, if it was started with `clock`; see `Runtime.follow_clock`.

        A static binary takes no notice, so ask the server for its time before you rely on it.
        """


class Container(Server, Protocol):
    @property
    def address(self) -> tuple[str, int]:
        """Where the host reaches its port. That is on loopback only."""

    def run(self, argv: Sequence[str], env: Mapping[str, str], stdin: Path | None, stdout: Path) -> str:
        """Run a command in it, between two files of the host. Gives what went wrong, or nothing."""


class ServerFolder(Protocol):
    """A private folder for an installed server. When orch is root, the folder and its processes are nobody's."""

    @property
    def path(self) -> Path:
        """Short enough to hold a Unix socket."""

    def run(self, argv: Sequence[str]) -> None:
        """Run a command to its end. If it fails, this raises `WorldUnavailable` with what it printed."""

    def start(self, argv: Sequence[str], *, clock: bool = False) -> Server:
        """Start a command that stays in the foreground. With `clock`, its time can be set."""


class Host(Protocol):
    @property
    def sandbox(self) -> str:
        """`local`, `docker` or `unconfined`."""

    @property
    def repo(self) -> Path:
        """The user's checkout, which is only ever read."""

    def keep(self, key: Hashable, make: Callable[[], AbstractContextManager[T]]) -> T:
        """Something that all worlds share, such as a server: entered on first use, and left when the project closes."""

    def own(self, remove: Callable[..., None], **args: Any) -> AbstractContextManager[None]:
        """Enter this before making anything else that could outlive orch.

        `remove(**args)` runs on leaving, or in the janitor if orch is killed first. So it is a module-level function
        that takes JSON values, and it succeeds when there is nothing to remove.
        """

    def server_folder(self) -> AbstractContextManager[ServerFolder]:
        """Leaving ends the processes that were started in the folder, and removes it."""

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
        """A started container, which may not be ready yet. `scratch` folders are in memory, and open to all."""

    def repo_copy(self) -> AbstractContextManager[Path]:
        """The repo as the agent gets it, in a private folder. It and its parent may be written."""

    def image(self, name: str) -> str:
        """Pull an image unless it is here. Gives its name."""

    def build(self, context: Path, dockerfile: Path, args: Mapping[str, str], target: str | None, shown: str) -> str:
        """Build an image, unless one was built from the same inputs. Gives its name. Messages call it `shown`."""
