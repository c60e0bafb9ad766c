"""Says what an exception means: a refusal that the repo's code chose, a crash, or the sandbox in the way."""

from __future__ import annotations

import contextlib
import dis
import errno
import os
import signal
import socket
from collections.abc import Iterator
from types import TracebackType
from typing import Any, Callable

SIGNALLED_ITSELF = "orch: the agent sent a signal to its own process"
_HERE = os.path.dirname(__file__)
_BASE = os.path.dirname(os.path.dirname(_HERE))
REPO = os.path.join(_BASE, "repo")
_RAISE = dis.opmap["RAISE_VARARGS"]
_LOCAL = (None, "", "localhost", "0.0.0.0", "::", "::1")

blocked_hosts: list[str] = []


def in_repo(filename: str) -> bool:
    return not filename.startswith("<") and os.path.abspath(filename).startswith(REPO + "/")


def _frames(error: BaseException) -> list[TracebackType]:
    frames, frame = [], error.__traceback__
    while frame:
        frames.append(frame)
        frame = frame.tb_next
    return frames


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _blocked_path(error: BaseException) -> str | None:
    for link in _chain(error):
        if isinstance(link, OSError) and link.errno in (errno.EROFS, errno.EACCES, errno.ENOENT):
            path = os.path.abspath(link.filename) if isinstance(link.filename, str) else _BASE
            merely_missing = link.errno == errno.ENOENT and os.path.dirname(path) == "/tmp"
            if not (path + "/").startswith(_BASE + "/") and not merely_missing:
                return path
    return None


def _is_http_refusal(error: BaseException) -> bool:
    """A client's `raise_for_status` passes on a service's own no."""
    if type(error).__name__ not in ("HTTPError", "HTTPStatusError", "ClientResponseError"):
        return False
    status = getattr(getattr(error, "response", None), "status_code", None) or getattr(error, "status", None)
    return isinstance(status, int) and 400 <= status < 500


def describe(error: BaseException) -> dict[str, Any]:
    """The deepest frame decides, so a re-raise is judged by where the exception first came from."""
    frames = _frames(error)
    code = frames[-1].tb_frame.f_code
    raised = in_repo(code.co_filename) and code.co_code[frames[-1].tb_lasti] == _RAISE
    own = [frame for frame in frames if in_repo(frame.tb_frame.f_code.co_filename)]
    # Python reports arguments that do not fit in the caller's frame. Past the repo's code, they are its own mistake.
    misfit = isinstance(error, TypeError) and code.co_filename.startswith(f"{_HERE}/") and not own
    where = f"{os.path.relpath(own[-1].tb_frame.f_code.co_filename, REPO)}:{own[-1].tb_lineno}" if own else ""
    try:
        message = str(error)[:4000]
    except Exception:
        message = ""
    return {
        "text": f"{type(error).__name__}: {message}" if message else type(error).__name__,
        "where": where,
        "refusal": misfit or (raised and isinstance(error, Exception)) or _is_http_refusal(error),
        "blocked": _blocked_path(error),
    }


def _before(owner: object, name: str, note: Callable[..., None]) -> None:
    original = getattr(owner, name)

    def watched(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Exception):
            note(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, watched)


def watch(ports: list[int], names: list[str], tell: Callable[[str], None] | None) -> None:
    """Note attempts on hosts that the sandbox blocks. This only explains failures: the sandbox does the blocking."""
    reachable = set(ports)
    doubtful: set[int] = set()

    def blocked(address: str) -> None:
        if tell and address not in blocked_hosts:
            tell(address)
        blocked_hosts.append(address)

    def looked_up(host: str | bytes | None, port: object = None, *_: object, **__: object) -> None:
        name = host.decode() if isinstance(host, bytes) else host
        if (name and name.lower()) not in (*_LOCAL, *names, socket.gethostname().lower()) and not str(name).startswith(
            "127."
        ):
            blocked(f"{name}:{port}" if port else str(name))

    def connected(_: object, address: object) -> None:
        if isinstance(address, tuple):
            host, port = address[:2]
            looked_up(host, port)
            # A high port on loopback may be a server that the agent started for itself.
            if port not in reachable and port < 32768:
                blocked(f"{host}:{port}")
            elif tell and port not in reachable and port not in doubtful:  # named only if no model was reached
                doubtful.add(port)
                tell(f"{host}:{port}")

    def signalled(target: int, number: int) -> None:
        if number in (signal.SIGKILL, signal.SIGTERM) and abs(target) in (0, os.getpid()):
            os.write(2, f"{SIGNALLED_ITSELF}\n".encode())

    _before(socket, "getaddrinfo", looked_up)
    _before(socket.socket, "connect", connected)
    _before(socket.socket, "bind", lambda _, address: reachable.add(address[1]))
    _before(os, "kill", signalled)
    _before(os, "killpg", signalled)
    _before(signal, "raise_signal", lambda number: signalled(0, number))
