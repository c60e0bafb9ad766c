"""The agent's way to its database.

The gateway reads a connection's first message, logs in to the server itself as the lease's role, and from then on
only passes bytes. So no real password enters the sandbox, no other database can be named even on a server whose
rights orch may not change, and a client with hard-coded credentials can be let in.
"""

import hmac
import re
import socket
import ssl
import struct
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NoReturn

from scramp import ScramClient

from orchestrator.plugin import Peer, WorldUnavailable

from .cluster import RunningServer

_CANCEL, _SSL, _GSS = 80877102, 80877103, 80877104
_OK, _PASSWORD, _SASL, _SASL_CONTINUE, _SASL_FINAL = 0, 3, 10, 11, 12
_LONGEST = 10_000


def _exactly(peer: Peer, size: int) -> bytes:
    data = b""
    while len(data) < size:
        more = peer.recv(size - len(data))
        if not more:
            raise ConnectionError("the connection closed during the handshake")
        data += more
    return data


def _body(peer: Peer) -> bytes:
    (length,) = struct.unpack("!I", _exactly(peer, 4))
    if not 4 <= length <= _LONGEST:
        raise ConnectionError("this is not the Postgres protocol")
    return _exactly(peer, length - 4)


def _message(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack("!I", len(body) + 4) + body


def _refuse(client: Peer, code: str, text: str) -> NoReturn:
    client.sendall(_message(b"E", f"SFATAL\0VFATAL\0C{code}\0M{text}\0\0".encode()))
    raise ConnectionRefusedError(text)


@dataclass(frozen=True)
class Gateway:
    server: RunningServer
    database: str
    role: str
    password: str | None
    """What the client has to give. With None, any user, password and database lead to this world."""
    failures: list[str]
    """Gains the cause whenever the server could not be reached, so that the agent is not blamed for it."""
    ended: threading.Event
    """Once the lease has ended, its database may be another's."""

    def __call__(self, client: Peer) -> socket.socket:
        first = _body(client)
        while int.from_bytes(first[:4]) in (_SSL, _GSS):
            client.sendall(b"N")
            first = _body(client)
        if int.from_bytes(first[:4]) == _CANCEL:
            upstream = self._dial()
            upstream.sendall(_message(b"", first))
            return upstream
        parts = first[4:].split(b"\0")
        settings = {name: value for name, value in zip(parts[::2], parts[1::2], strict=False) if name}
        if self.password is not None:
            self._admit(client, settings)
        settings |= {b"user": self.role.encode(), b"database": self.database.encode()}
        startup = first[:4] + b"".join(b"%s\0%s\0" % pair for pair in settings.items()) + b"\0"
        with ExitStack() as on_failure:
            try:
                upstream = on_failure.enter_context(self._dial())
                upstream.sendall(_message(b"", startup))
                answer = self._log_in(upstream)
            except Exception as error:
                self.failures.append(str(error))
                _refuse(client, "08006", f"orch cannot reach the server: {error}")
            if self.ended.is_set():
                _refuse(client, "57P01", "this world's lease has ended")
            client.sendall(answer)
            on_failure.pop_all()
        return upstream

    def _admit(self, client: Peer, settings: dict[bytes, bytes]) -> None:
        user = settings.get(b"user", b"").decode(errors="replace")
        database = settings.get(b"database", b"").decode(errors="replace") or user
        if database != self.database:
            _refuse(client, "42501", f'permission denied for database "{database}": this world is "{self.database}"')
        client.sendall(_message(b"R", struct.pack("!I", _PASSWORD)))
        _exactly(client, 1)
        if not hmac.compare_digest(_body(client), f"{self.password}\0".encode()) or user != self.role:
            _refuse(client, "28P01", f'password authentication failed for user "{user}"')

    def _dial(self) -> socket.socket:
        params = self.server.params
        host, port = params["host"], int(params["port"])
        if host.startswith("/"):
            upstream = socket.socket(socket.AF_UNIX)
            try:
                upstream.connect(f"{host}/.s.PGSQL.{port}")
            except OSError:
                upstream.close()
                raise
            return upstream
        upstream = socket.create_connection((params.get("hostaddr") or host, port), 30)
        upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not self.server.encrypted:
            return upstream
        upstream.sendall(_message(b"", struct.pack("!I", _SSL)))
        if _exactly(upstream, 1) != b"S":
            raise WorldUnavailable("the Postgres server no longer offers TLS")
        return _tls(params).wrap_socket(upstream, server_hostname=host)

    def _log_in(self, upstream: socket.socket) -> bytes:
        """Log in, and return the server's messages that the client must see, which are all but the challenges.

        It reads on until the session is ready, as only then is it sure to be among those that a reset ends.
        """
        scram = ScramClient(["SCRAM-SHA-256"], self.role, self.server.password)
        passed_on = b""
        admitted = False
        while True:
            kind, body = _exactly(upstream, 1), _body(upstream)
            step = int.from_bytes(body[:4]) if kind == b"R" else None
            if kind == b"E":
                _raise_if_unavailable(body, admitted)
            if step in (None, _OK):
                passed_on += _message(kind, body)
                admitted |= step == _OK
                if kind in b"ZE":
                    return passed_on
            elif step == _PASSWORD:
                upstream.sendall(_message(b"p", f"{self.server.password}\0".encode()))
            elif step == _SASL:
                opening = scram.get_client_first().encode()
                upstream.sendall(_message(b"p", b"SCRAM-SHA-256\0" + struct.pack("!I", len(opening)) + opening))
            elif step == _SASL_CONTINUE:
                scram.set_server_first(body[4:].decode())
                upstream.sendall(_message(b"p", scram.get_client_final().encode()))
            elif step == _SASL_FINAL:
                scram.set_server_final(body[4:].decode())
            else:
                raise WorldUnavailable("the Postgres server wants a kind of login other than a password")


def _raise_if_unavailable(error: bytes, admitted: bool) -> None:
    """Raise if an error from the server says that it is out of connections (class 53) or shutting down (57)."""
    # After the login, a 57 is orch's own ending of sessions.
    classes = b"53" if admitted else b"53|57"
    match = re.search(rb"\0C(?:%b)\w+\0M([^\0]*)" % classes, error)
    if match:
        raise WorldUnavailable(match[1].decode(errors="replace"))


def _tls(params: dict[str, str]) -> ssl.SSLContext:
    """Return a TLS context that is as strict as the URL's sslmode asks libpq to be."""
    root = params.get("sslrootcert")
    context = ssl.create_default_context(cafile=None if root == "system" else root)
    mode = params.get("sslmode", "verify-full" if root == "system" else "prefer")
    context.check_hostname = mode == "verify-full"
    context.verify_mode = ssl.CERT_REQUIRED if mode.startswith("verify") else ssl.CERT_NONE
    if "sslcert" in params:
        context.load_cert_chain(params["sslcert"], params.get("sslkey"))
    return context
