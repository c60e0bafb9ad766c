"""SQL on whichever database BANK names. The sandbox's image has no Postgres driver, so this speaks the protocol."""

import os
import socket
import sqlite3
import struct
from contextlib import closing
from urllib.parse import urlsplit


def sql(*statements):
    """In one transaction. Gives the whole number that the last one selects, if any."""
    where = os.environ["BANK"]
    if where.startswith("postgresql:"):
        return _postgres(urlsplit(where), ";".join(statements))
    with closing(sqlite3.connect(where)) as db, db:
        row = [db.execute(statement).fetchone() for statement in statements][-1]
        return row and row[0]


def _postgres(url, text):
    with socket.create_connection((url.hostname, url.port)) as server, server.makefile("rb") as answers:

        def ask(kind, body, until):
            server.sendall(kind + struct.pack("!I", len(body) + 5) + body.encode() + b"\0")
            value = None
            while kind != until:
                kind, size = struct.unpack("!cI", answers.read(5))
                answer = answers.read(size - 4)
                if kind == b"E":
                    raise ConnectionError(answer.decode().replace("\0", " "))
                value = int(answer[6:]) if kind == b"D" else value
            return value

        ask(b"", f"\0\3\0\0user\0{url.username}\0database\0{url.path[1:]}\0", b"R")
        ask(b"p", url.password, b"Z")
        return ask(b"Q", text, b"Z")
