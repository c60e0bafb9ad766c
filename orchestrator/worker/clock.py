"""The sandbox's side of the moved clock: every process preloads one library, which reads its offset from a file."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any, Callable

FOLDER = "_clock"
"""Within the slot's folder."""
LIBRARY = "orch-clock.so"
OFFSET = "offset"

_PATH = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), FOLDER, LIBRARY)


def is_loaded() -> bool:
    """A static Python ignores the library, and a folder that is mounted `noexec` refuses it."""
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        return LIBRARY.encode() in maps.read()
    return False


def check_certificates_on_real_time() -> None:
    """A real server's certificate is valid around the real date, so the clock is not moved during a handshake.

    The library does this by itself for an OpenSSL that is a shared library. Many builds of Python have their own.
    """
    with contextlib.suppress(ImportError, AttributeError):  # this Python has no TLS, or the library is not loaded
        import ctypes
        import ssl

        use_real_time = ctypes.CDLL(None).orch_use_real_time
        for connection in (ssl.SSLSocket, ssl.SSLObject):
            connection.do_handshake = _between(use_real_time, connection.do_handshake)  # type: ignore[method-assign]


def _between(switch: Callable[[bool], None], method: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(method)
    def switched(*args: Any, **kwargs: Any) -> None:
        switch(True)
        try:
            method(*args, **kwargs)
        finally:
            switch(False)

    return switched


def with_library(env: dict[str, str]) -> dict[str, str]:
    """Return the variables of a process that is to follow the clock."""
    return {**env, "LD_PRELOAD": ":".join(filter(None, [_PATH, env.get("LD_PRELOAD")]))}
