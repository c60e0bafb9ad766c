"""The agent's way to its database.

The gateway puts the lease's user and database in place of those in the client's login, and from then on only passes
bytes. So a client with hard-coded credentials is let in, and reaches this world alone.
"""

import socket
from contextlib import ExitStack, suppress

from orchestrator.plugin import Peer

from .database import Database

_WITH_DATABASE, _TLS, _PLUGIN, _ATTRIBUTES = 1 << 3, 1 << 11, 1 << 19, 1 << 20
_FIXED_PART = 32


def _exactly(peer: Peer, size: int) -> bytes:
    data = b""
    while len(data) < size:
        more = peer.recv(size - len(data))
        if not more:
            raise ConnectionError("the connection closed during the login")
        data += more
    return data


def _receive(peer: Peer) -> bytes:
    return _exactly(peer, int.from_bytes(_exactly(peer, 4)[:3], "little"))


def _send(peer: Peer, number: int, body: bytes) -> None:
    peer.sendall(len(body).to_bytes(3, "little") + bytes([number]) + body)


def admit(database: Database, client: Peer) -> socket.socket | None:
    with suppress(OSError, ValueError, IndexError), ExitStack() as undo:
        onward = undo.enter_context(database.server.socket())
        greeting = bytearray(_receive(onward))
        flags_at = greeting.index(0, 1) + 14  # past the version, the connection's id and the first part of the salt
        greeting[flags_at + 1] &= ~(_TLS >> 8)
        _send(client, 0, bytes(greeting))
        login = _receive(client)
        flags = int.from_bytes(login[:4], "little") & ~(_TLS | _ATTRIBUTES) | _WITH_DATABASE | _PLUGIN
        name, plugin = database.name.encode(), bytes(greeting).rstrip(b"\0").rpartition(b"\0")[2]
        _send(
            onward, 1, flags.to_bytes(4, "little") + login[4:_FIXED_PART] + b"\0".join([name, b"", name, plugin, b""])
        )
        undo.pop_all()
        return onward
    return None
