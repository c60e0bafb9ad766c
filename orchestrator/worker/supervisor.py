"""The first process in a sandbox: it answers the core's requests, and kills everything when the stream closes.

One stream, standard input and output, is all that every sort of sandbox offers. So files, processes and connections
all pass through it, and the sandbox needs no shared folder and no network. Its end is also the one sure sign that the
core has gone, however it died.

The supervisor outlasts many leases and forks the processes of each. So it never imports the repo's code and starts no
thread, and `do_reset` leaves nothing of one lease for the next. A request's `op` names the `do_` method that serves it.
"""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import socket
import sys
from typing import Any

from . import clock, landlock, pipes, ports, reaper, tree, usage, wire
from .children import WAKING_SIGNALS, Children
from .relay import Relay


class Supervisor:
    def __init__(self, settings: dict[str, Any], incoming: int, outgoing: int) -> None:
        self._base: str = settings["base"]
        self._scratch: list[str] = settings["scratch"]
        self._mounts: list[str] = settings["mounts"]
        self._landlock = bool(settings.get("landlock"))
        self._shared_loopback = bool(settings.get("shared_loopback"))
        self._low_ports = ports.hold_low(settings.get("low_ports", []))
        self._follows_clock = clock.is_loaded()
        self._incoming = incoming
        self._frames = wire.Frames()
        self._relay = Relay(outgoing)
        self._children = Children(self._relay, self._confine_child)
        self._listeners: list[socket.socket] = []
        self._ports: set[int] = set()
        self._repo: tree.RepoCopy | None = None
        slot = os.path.join(self._base, "slot")
        self._slot = tree.preserve(slot, keep=[os.path.join(slot, "_worlds")])  # each kind resets its own
        self._pipe_listener: int | None = None

    def run(self) -> None:
        # A signal only writes to this pipe, so that its work is done in the loop like any other.
        wake_source, wake_sink = os.pipe()
        os.set_blocking(wake_sink, False)
        signal.set_wakeup_fd(wake_sink, warn_on_full_buffer=False)
        for number in WAKING_SIGNALS:
            signal.signal(number, lambda *_: None)

        def woken() -> None:
            os.read(wake_source, 4096)
            self._children.reap()
            self._children.enforce_limits()

        self._relay.watch(wake_source, woken)
        self._relay.watch(self._incoming, self._receive)
        self._make_folders()
        try:
            with contextlib.suppress(EOFError, BrokenPipeError):
                while True:
                    self._relay.step()
        finally:
            reaper.kill_children()

    def _receive(self) -> None:
        data = os.read(self._incoming, 1 << 20)
        if not data:
            raise EOFError
        for kind, number, payload in self._frames.feed(data):
            if kind == wire.REQUEST:
                self._relay.send(wire.REPLY, number, self._reply_to(payload))
            else:
                self._relay.receive(kind, number, payload)

    def _reply_to(self, payload: bytes) -> bytes:
        request, data = wire.split(payload)
        if data:
            request["data"] = data
        try:
            result = getattr(self, "do_" + request.pop("op"))(**request)
        except OSError as error:
            return wire.encode({"errno": error.errno, "error": error.strerror, "path": error.filename})
        if isinstance(result, bytes):
            return wire.encode({}) + result
        return wire.encode({"result": result})

    def _confine_child(self) -> None:
        if self._landlock:
            landlock.confine_ports(self._ports)

    def _make_folders(self) -> None:
        for name in ("home", "tmp", "lease"):
            os.makedirs(os.path.join(self._base, name), exist_ok=True)
        path = os.path.join(self._base, "lease", pipes.LISTENER)
        os.mkfifo(path)
        self._pipe_listener = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self._relay.watch(self._pipe_listener, self._accept_pipes)

    def _accept_pipes(self) -> None:
        """Connect a process that asks for the core; `pipes.py` has the other side."""
        assert self._pipe_listener is not None
        for name in os.read(self._pipe_listener, 1 << 16).decode(errors="replace").split():
            path = os.path.join(self._base, "lease", os.path.basename(name))
            with contextlib.suppress(OSError, ValueError):
                source = os.open(path + ".up", os.O_RDONLY | os.O_NONBLOCK)
                sink = os.open(path + ".down", os.O_RDWR)
                self._relay.open(self._announce(name.partition("-")[0]), source, sink)

    def _announce(self, route: str) -> int:
        """Tell the core of a new channel for this route, and return its number."""
        number = self._relay.new_number()
        self._relay.send(wire.EVENT, number, wire.encode({"route": route}))
        return number

    def do_ping(self) -> bool:
        """Return whether the time of day can be set here."""
        return self._follows_clock

    def do_put(self, path: str, offset: int, data: bytes = b"") -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data)

    def do_get(self, path: str, offset: int, size: int) -> bytes:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            file.seek(offset)
            return file.read(size)

    def do_unpack(self, archive: str) -> None:
        self._repo = tree.RepoCopy(os.path.join(self._base, "repo"), archive)

    def do_limit(self, memory: int, processes: int) -> None:
        """A sandbox with scratch folders of its own has them in memory, and its base as well."""
        if sys.platform.startswith("linux"):
            folders = []
            if self._scratch:
                folders = [self._base, *self._scratch]
            self._children.usage = usage.Usage(memory, processes, folders)

    def do_spawn(self, number: int, role: str, argv: list[str], env: dict[str, str], cwd: str) -> None:
        if self._follows_clock:
            env = clock.with_library(env)
        # Under Landlock a process keeps the ports of the one that it was forked from.
        has_own_ports = self._landlock and self._ports
        self._children.spawn(number, role, argv, env, cwd, warm=not has_own_ports)

    def do_log(self, number: int) -> str:
        return self._children.log(number)

    def do_kill(self, keep: list[int]) -> None:
        self._children.kill(set(keep))

    def do_stop(self, number: int) -> None:
        self._children.stop(number)

    def do_reserve(self) -> int:
        """Return a port for a service that has not started yet.

        On the machine's own loopback the port stays bound, so that no other sandbox is given it meanwhile.
        """
        if self._shared_loopback:
            holder = socket.socket()
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
            port: int = holder.getsockname()[1]
            if sys.platform == "darwin":  # there the holder would shut the service out
                holder.close()
            else:
                self._listeners.append(holder)
        else:
            port = ports.spare(self._ports)
        self._ports.add(port)
        return port

    def do_connect(self, number: int, port: int) -> None:
        try:
            connection = socket.create_connection(("127.0.0.1", port), 5)
        except ConnectionRefusedError as refusal:
            try:
                connection = socket.create_connection(("::1", port), 5)
            except OSError:
                raise refusal from None
        self._relay.open_socket(number, connection)

    def do_listen(self, route: str, port: int) -> int:
        """Hand the connections to a port, or to any free one for 0, to the core. Return the port."""
        if self._landlock and not landlock.has_tcp_rules():
            raise OSError(0, "Landlock cannot carry connections before Linux 6.7; install bubblewrap or use Docker")
        if port and self._shared_loopback:
            raise OSError(0, "its loopback is this machine's own; install bubblewrap or use Docker")
        if port in self._low_ports and port not in self._ports:
            listener = self._low_ports[port].dup()
            listener.listen(256)
        elif port in self._ports:
            raise OSError(errno.EADDRINUSE, "the port is taken")
        else:
            listener = socket.create_server(("127.0.0.1", port), backlog=256)
        listener.setblocking(False)

        def accept() -> None:
            with contextlib.suppress(OSError):
                connection = listener.accept()[0]
                self._relay.open_socket(self._announce(route), connection)

        self._listeners.append(listener)
        self._relay.watch(listener.fileno(), accept)
        bound: int = listener.getsockname()[1]
        self._ports.add(bound)
        return bound

    def do_reset(self, keep: list[int]) -> None:
        """Leave nothing of a lease: no process but the helpers in `keep`, no connection, and no changed file."""
        self._children.kill(set(keep))
        self._children.warm_start.learn()
        if self._children.usage:
            self._children.usage.end()
        self._relay.close_all(set(keep))
        self._close_listeners()
        self._restore_files()
        self._make_folders()

    def _close_listeners(self) -> None:
        for listener in self._listeners:
            self._relay.unwatch(listener.fileno())
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RD)  # a reserved port stays bound, and must drop who still waits at it
            listener.close()
        self._listeners.clear()
        self._ports.clear()
        if self._pipe_listener is not None:
            self._relay.unwatch(self._pipe_listener)
            os.close(self._pipe_listener)
            self._pipe_listener = None

    def _restore_files(self) -> None:
        tree.empty(self._base, [os.path.join(self._base, name) for name in ("repo", "slot")])
        for folder in self._scratch:
            tree.empty(folder, self._mounts)
        self._slot.repair()
        if self._repo:
            self._repo.repair()


def main(settings: dict[str, Any]) -> None:
    if os.getpid() != 1:
        reaper.guard_supervisor()
    reaper.adopt_orphans()
    usage.expose_to_the_kernel()
    if settings.get("landlock"):
        landlock.confine(**settings["landlock"])
    # The stream moves off descriptors 0 and 1, where a stray print would corrupt it.
    incoming = os.dup(0)
    outgoing = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    Supervisor(settings, incoming, outgoing).run()
    os._exit(0)
