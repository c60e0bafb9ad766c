"""What a kind can use of a lease's sandbox."""

import re
import socket
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Protocol, TypeVar

from pydantic import AfterValidator

from orchestrator.records.data import Effect, Ending

from .annex import Annex, Neighbour

T = TypeVar("T")


def _address(text: str) -> str:
    match = re.fullmatch(r"([A-Za-z_][\w.-]*|127\.0\.0\.1):(\d{1,5})", text, re.ASCII)
    if not match or not 0 < int(match[2]) < 65536:
        raise ValueError(f"{text} is not a host's name and a port, such as localhost:5432")
    return text


Address = Annotated[str, AfterValidator(_address)]
"""`host:port`, at which an agent expects to find something."""


class HelperError(Exception):
    """An exception in a helper's function. `kind` is the name of its class."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Helper(Protocol):
    def call(self, function: str, /, **args: Any) -> Any:
        """Run a function of the helper's module. Arguments and result are JSON values or bytes."""


class Peer(Protocol):
    """The sandbox's end of a connection, read and written like a socket."""

    def recv(self, size: int, /) -> bytes: ...
    def sendall(self, data: bytes, /) -> None: ...


class Process(Peer, Protocol):
    """A command in the sandbox. `sendall` writes to its standard input, and `recv` reads its standard output."""

    @property
    def exit_status(self) -> int | None:
        """None while it runs."""

    def log(self) -> str:
        """The end of its standard error."""

    def stop(self) -> None: ...


class Wiretap(Protocol):
    """Sees the bytes of one connection before they are passed on. They come in pieces of any size."""

    def sent(self, data: bytes) -> None:
        """From the sandbox to the server."""

    def received(self, data: bytes) -> None:
        """From the server to the sandbox."""


class Ticket(Protocol):
    """A call that has begun."""

    @property
    def effect(self) -> Effect | None:
        """The fault that the call meets, which the kind carries out in its protocol. It still reports `after`."""


class Recorder(Protocol):
    """A kind that serves tools reports each call that passes its proxy. The recorder decides which are the agent's."""

    @property
    def recording(self) -> bool:
        """Whether a trial's agent has started."""

    def before(self, tool: str, args: dict[str, Any]) -> Ticket | None:
        """With None, the agent is over a limit and is about to be killed: the call must not be passed on."""

    def after(self, ticket: Ticket, ending: Ending) -> None:
        """Report before the agent gets the answer. An `ok` result that is marked as an error becomes a refusal."""


class Runtime(Protocol):
    """One sandbox, as one world sees it. It has no network and shares no folder with the host."""

    @property
    def folder(self) -> str:
        """A folder for this world that lasts from one lease to the next. The kind resets what it keeps there."""

    @property
    def tools(self) -> Mapping[str, str | None]:
        """The contract's tools of this world, each with its `http` route if it has one."""

    @property
    def schemas(self) -> Mapping[str, Mapping[str, Any]]:
        """The JSON Schemas that the contract spells out for those tools."""

    @property
    def recorder(self) -> Recorder: ...

    @property
    def tool_time(self) -> float:
        """The seconds that a call may take."""

    def options(self, **own: Any) -> Any:
        """The world's options with the lease's values for `${…}`. `own` gives the world's own placeholders."""

    def in_repo(self, path: str) -> str:
        """Where a path, relative to the agent's working directory, is in its copy of the repo."""

    def put(self, path: str, source: Path | bytes) -> None:
        """Write a file inside the sandbox, with its folders."""

    def get(self, path: str, target: Path) -> None:
        """Copy a file out of the sandbox."""

    def helper(self, *sources: Path) -> Helper:
        """A process inside that has loaded these modules, and answers for the last one. It outlasts the lease.

        It runs in the agent's interpreter, so the modules keep to Python 3.9 and the standard library. Each can
        import those before it, relatively.
        """

    def resident(self, *sources: Path) -> Helper:
        """Like `helper`, but within the process that runs the agent, where it also answers while the agent is busy.

        Its functions get a first argument with `find(entry)`, `finish(value)` (which awaits), `plain(value)` (to
        JSON) and `provide(state)` (for `inject: world:NAME`). Once that process has ended, calls raise a
        `HelperError` of the kind `Gone`, and `resident` gives one in the next.
        """

    def run_at_start(self, source: Path, /, **args: Any) -> None:
        """Have each later worker and Python service of this lease call the module's `begin` with these JSON values.

        That comes before any of the repo's code. The module keeps to Python 3.9 and the standard library.
        """

    def spawn(self, command: str, env: Mapping[str, str] | None = None) -> Process:
        """Start a shell command in the agent's runtime, with the variables of every world, so not from `Kind.open`.

        It outlives the agent, and is killed once its world has been closed.
        """

    def free_port(self) -> int:
        """A port for a command to listen on. Ask in `Kind.open`: some sandboxes fix a process's ports as it starts."""

    def connect(self, port: int) -> socket.socket:
        """A connection to a port on loopback inside. Raises `ConnectionError` if nothing listens there."""

    def route(self, serve: Callable[[Peer], socket.socket | None], address: Address | None = None) -> int:
        """Listen on loopback inside until the lease ends, and give the port. `address` is one of `Kind.addresses`.

        `serve` gets each connection on a thread of its own. If it returns a socket, the rest of the connection is
        carried to and from that.
        """

    def wiretap(self, make: Callable[[], Wiretap]) -> None:
        """Give each later connection on this world's routes a wiretap, from when `serve` has returned its socket."""

    def intercept(self, command: str, serve: Callable[[Peer], socket.socket | None]) -> None:
        """If the agent starts this command itself, `serve` gets its standard input and output instead."""

    def annex(self, names: Sequence[str]) -> AbstractContextManager[Annex]:
        """A place for containers, in any sandbox, where these names lead to loopback. Leaving removes them all."""

    def neighbours(self) -> Mapping[str, Neighbour]:
        """The lease's other worlds that are open. In `Kind.open`, those include the ones that this world uses."""

    def follow_clock(self, set_clock: Callable[[timedelta], None]) -> None:
        """Have a server outside the sandbox tell the lease's time. Whatever runs inside does so by itself.

        `set_clock` gets the distance from the real time, at once and whenever it changes, until the lease ends. It
        is never called if the clock cannot be set; see `Kind.clock_obstacle`.
        """

    def installed_kinds(self) -> Collection[str]: ...

    def variables(self) -> Mapping[str, str]:
        """The contract's, with placeholders for `pass_env`. They need every world, so not from `Kind.open`."""

    def keep(self, key: Hashable, make: Callable[[], AbstractContextManager[T]]) -> T:
        """Something that lasts as long as this sandbox: entered on first use, and left when the sandbox ends."""
