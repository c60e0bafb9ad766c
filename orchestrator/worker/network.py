"""Notes a process's attempts on addresses that the sandbox blocks, and whether it wanted a model there.

This only explains failures: the sandbox does the blocking. An agent may cover a model that it cannot reach with an
apology, which must not pass for a refusal. No byte is ever sent, so the purpose of a connection is read from the stack
of the client that is making it.
"""

from __future__ import annotations

import contextlib
import linecache
import re
import socket
import sys
import traceback
from typing import Any, Callable

from . import failures, nesting

_LOCAL_HOSTS = ("localhost", "0.0.0.0", "::", "::1")
_FIRST_HIGH_PORT = 32768
_LONGEST_URL = 2000
_MODEL_PATH = r"/completions\b|/v1/(messages|responses|embeddings)\b|[gG]enerateContent|/api/generate\b|/converse\b"
_MODEL_CLIENTS = ("openai", "anthropic", "groq", "litellm", "ollama", "cohere", "mistralai", "google.genai")


def watch(ports: list[int], names: list[str], tell: Callable[[str, str], None] | None) -> None:
    """`ports` and `names` are those that the sandbox lets through. Only in a trial is there anyone to `tell`."""
    network = _NetworkWatch(ports, names, tell)
    failures.call_before(socket, "getaddrinfo", network.on_look_up)
    failures.call_before(socket.socket, "bind", network.on_bind)
    original = socket.socket.connect

    def connect(self: socket.socket, address: Any) -> None:
        try:
            original(self, address)
        finally:
            with contextlib.suppress(Exception):
                network.after_connect(self, address)

    socket.socket.connect = connect  # type: ignore[method-assign,assignment]


class _NetworkWatch:
    def __init__(self, ports: list[int], names: list[str], tell: Callable[[str, str], None] | None) -> None:
        self._reachable_ports = set(ports)
        self._reachable_names = names
        self._told: set[tuple[str, str]] = set()
        self._tell = tell

    def on_look_up(self, host: str | bytes | None, port: object = None, *_: object, **__: object) -> None:
        if isinstance(host, bytes):
            host = host.decode()
        if not host or host.startswith("127."):
            return
        if host.lower() not in (*_LOCAL_HOSTS, *self._reachable_names, socket.gethostname().lower()):
            self._blocked(f"{host}:{port}" if port else host)

    def after_connect(self, connection: socket.socket, address: object) -> None:
        if not isinstance(address, tuple):
            return
        host, port = address[:2]
        self.on_look_up(host, port)
        if port in self._reachable_ports:
            return
        if _is_connected(connection):  # to a server that the agent started for itself
            self._tell_once("reached", f"{host}:{port}")
        elif port < _FIRST_HIGH_PORT:
            self._blocked(f"{host}:{port}")
        else:  # more likely such a server that is not up yet, so no call is said to have been blocked
            self._report(f"{host}:{port}")

    def on_bind(self, _: object, address: Any) -> None:
        self._reachable_ports.add(address[1])

    def _blocked(self, address: str) -> None:
        failures.blocked_hosts.append(address)
        self._report(address)

    def _report(self, address: str) -> None:
        self._tell_once("blocked", address)
        if self._tell and nesting.current() is None:  # a tool met the same block in the proof
            self._tell_once(_purpose(), address)

    def _tell_once(self, kind: str, address: str) -> None:
        if self._tell and kind and (kind, address) not in self._told:
            self._told.add((kind, address))
            self._tell(kind, address)


def _is_connected(connection: socket.socket) -> bool:
    """On loopback, even a socket that does not block is connected or refused at once."""
    try:
        connection.getpeername()
    except OSError:
        return False
    return True


def _purpose() -> str:
    """Return `model`, `possible_model` or nothing, for the connection that this thread is making."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    for frame in frames:
        if failures.in_repo(frame.f_code.co_filename):
            break
        texts = [value for value in frame.f_locals.values() if isinstance(value, str) and len(value) < _LONGEST_URL]
        if any(re.search(_MODEL_PATH, text) for text in texts):
            return "model"
    # An async client connects in a task or a thread of its own, whose stack does not show the request.
    is_async = any(str(frame.f_globals.get("__name__")).startswith(("asyncio", "anyio")) for frame in frames)
    has_no_caller = not any(failures.in_repo(frame.f_code.co_filename) for frame in frames)
    if (is_async or (has_no_caller and "asyncio" in sys.modules)) and _can_speak_to_a_model():
        return "possible_model"
    return ""


def _can_speak_to_a_model() -> bool:
    if any(client in sys.modules for client in _MODEL_CLIENTS):
        return True
    for module in list(sys.modules.values()):
        file = object.__getattribute__(module, "__dict__").get("__file__") or ""
        if file and failures.in_repo(file) and re.search(_MODEL_PATH, "".join(linecache.getlines(file))):
            return True
    return False
