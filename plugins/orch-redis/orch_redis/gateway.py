"""The agent's way to its server.

The gateway logs in itself and answers the client's own login, so that any password will do, and so will none. From
the first other command on, it only passes bytes.
"""

import socket
from contextlib import ExitStack, suppress

from orchestrator.plugin import Peer

from .server import AGENT, RunningServer


class _Reader:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self.unread = b""

    def _fill(self) -> None:
        more = self._peer.recv(65536)
        if not more:
            raise ConnectionError("the connection closed during the login")
        self.unread += more

    def line(self) -> bytes:
        while b"\n" not in self.unread:
            self._fill()
        line, _, self.unread = self.unread.partition(b"\n")
        return line.strip()

    def _word(self) -> bytes:
        size = int(self.line()[1:])
        while len(self.unread) < size + 2:
            self._fill()
        word, self.unread = self.unread[:size], self.unread[size + 2 :]
        return word

    def command(self) -> tuple[list[bytes], bytes]:
        """Read a command. Return its words, and the bytes that send it on."""
        line = self.line()
        if not line.startswith(b"*"):
            return line.split(), line + b"\r\n"
        words = [self._word() for _ in range(int(line[1:]))]
        return words, _packed(words)


def _packed(words: list[bytes]) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)


def admit(server: RunningServer, client: Peer) -> socket.socket | None:
    with suppress(OSError, ValueError), ExitStack() as undo:
        onward, reader = undo.enter_context(server.socket()), _Reader(client)
        onward.sendall(_packed([b"AUTH", server.passwords[AGENT].encode()]))
        _Reader(onward).line()
        while True:
            words, command = reader.command()
            upper = [word.upper() for word in words[:3]]
            if upper[:1] != [b"AUTH"]:
                break
            client.sendall(b"+OK\r\n")
        if upper[::2] == [b"HELLO", b"AUTH"]:
            command = _packed(words[:2] + words[5:])
        onward.sendall(command + reader.unread)
        undo.pop_all()
        return onward
    return None
