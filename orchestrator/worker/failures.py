"""Says what an exception means: a refusal that the repo's code chose, a crash, or the sandbox in the way."""

from __future__ import annotations

import contextlib
import dis
import errno
import os
import signal
from collections.abc import Iterator
from types import TracebackType
from typing import Any, Callable

SIGNALLED_ITSELF = "orch: the agent sent a signal to its own process"

_WORKER = os.path.dirname(__file__)
_BASE = os.path.dirname(os.path.dirname(_WORKER))
REPO = os.path.join(_BASE, "repo")
_STANDARD_LIBRARY = os.path.dirname(contextlib.__file__)

_LONGEST_CHAIN = 20
_LONGEST_MESSAGE = 4000

blocked_hosts: list[str] = []
"""Each address that this process has tried to reach and the sandbox blocks, in order."""


def in_repo(filename: str) -> bool:
    """Return whether a file, such as a code object's `co_filename`, belongs to the repo under test."""
    return not filename.startswith("<") and os.path.abspath(filename).startswith(REPO + "/")


def frames_of(error: BaseException) -> list[TracebackType]:
    """Return the entries of an exception's traceback, the deepest last."""
    frames = []
    frame = error.__traceback__
    while frame:
        frames.append(frame)
        frame = frame.tb_next
    return frames


def _filename(frame: TracebackType) -> str:
    return frame.tb_frame.f_code.co_filename


def _instruction(frame: TracebackType) -> str:
    return dis.opname[frame.tb_frame.f_code.co_code[frame.tb_lasti]]


def passed_through_repo(error: BaseException) -> bool:
    return any(in_repo(_filename(frame)) for frame in frames_of(error))


def origin(error: BaseException) -> str:
    """Return the file in which an exception started. One from the standard library is its caller's."""
    for frame in reversed(frames_of(error)):
        filename = _filename(frame)
        is_standard = filename.startswith((f"{_STANDARD_LIBRARY}/", "<frozen ")) and "-packages/" not in filename
        if not is_standard:
            return filename
    return ""


def is_misfit_of_given_arguments(error: BaseException) -> bool:
    """Return whether a call such as `function(**arguments)` failed because the arguments do not fit the function."""
    return isinstance(error, TypeError) and _instruction(frames_of(error)[-1]) == "CALL_FUNCTION_EX"


def describe(error: BaseException) -> dict[str, Any]:
    """Describe an exception for the core. The deepest frame decides, so a re-raise is judged by where it started."""
    frames = frames_of(error)
    deepest = frames[-1]
    in_own_code = [frame for frame in frames if in_repo(_filename(frame))]
    is_deliberate = (
        isinstance(error, Exception) and in_repo(_filename(deepest)) and _instruction(deepest) == "RAISE_VARARGS"
    )
    # Python reports arguments that do not fit in the caller's frame. Past the repo's code, they are its own mistake.
    is_misfit = isinstance(error, TypeError) and _filename(deepest).startswith(f"{_WORKER}/") and not in_own_code
    where = ""
    if in_own_code:
        where = f"{os.path.relpath(_filename(in_own_code[-1]), REPO)}:{in_own_code[-1].tb_lineno}"
    return {
        "text": _text(error),
        "where": where,
        "refusal": is_misfit or is_deliberate or _is_http_refusal(error),
        "blocked": _blocked_path(error),
    }


def start_of(text: str, width: int) -> str:
    """Cut a text to fit. By the ellipsis, the core finds a secret that the cut has gone through."""
    return text if len(text) <= width else text[: width - 1] + "…"


def _text(error: BaseException) -> str:
    with contextlib.suppress(Exception):  # its `__str__` is the repo's code
        message = start_of(str(error), _LONGEST_MESSAGE)
        if message:
            return f"{type(error).__name__}: {message}"
    return type(error).__name__


def _is_http_refusal(error: BaseException) -> bool:
    """A client's `raise_for_status` passes on a service's own refusal."""
    if type(error).__name__ not in ("HTTPError", "HTTPStatusError", "ClientResponseError"):
        return False
    status = getattr(getattr(error, "response", None), "status_code", None) or getattr(error, "status", None)
    return isinstance(status, int) and 400 <= status < 500


def chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_LONGEST_CHAIN):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _blocked_path(error: BaseException) -> str | None:
    """Return the path outside the sandbox's own folder that the exception, or one behind it, is about."""
    for link in chain(error):
        if not isinstance(link, OSError) or link.errno not in (errno.EROFS, errno.EACCES, errno.ENOENT):
            continue
        if not isinstance(link.filename, str):
            continue
        path = os.path.abspath(link.filename)
        is_merely_missing = link.errno == errno.ENOENT and os.path.dirname(path) == "/tmp"
        if not (path + "/").startswith(_BASE + "/") and not is_merely_missing:
            return path
    return None


def watch_signals() -> None:
    """Note the signals that the agent sends to itself, which would otherwise seem to have come from outside."""
    call_before(os, "kill", _on_signal)
    call_before(os, "killpg", _on_signal)
    call_before(signal, "raise_signal", lambda number: _on_signal(0, number))


def call_before(owner: object, name: str, note: Callable[..., None]) -> None:
    original = getattr(owner, name)

    def watched(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Exception):
            note(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, watched)


def _on_signal(target: int, number: int) -> None:
    if number in (signal.SIGKILL, signal.SIGTERM) and abs(target) in (0, os.getpid()):
        os.write(2, f"{SIGNALLED_ITSELF}\n".encode())
