"""Parses commands as people write them for redis-cli, and runs the one that a guarded query may hold.

The guard keeps no list of the commands that write, as a new version or a module would outdate it. The server decides
what a read is: the query runs as a user that has the rights of `@read` and SELECT, and no others.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import redis

from orchestrator.plugin import Params, QueryLimits, WorldQueryRejected, WorldUnavailable, WorldUsageError

from .server import READER, RunningServer, Session
from .tables import decoded, encoded

# orch writes a ${…} value as it would for SQL, so outside a file a backslash within single quotes is only itself.
_SINGLE = {True: r"(?:\\'|''|[^'])*+", False: r"(?:''|[^'])*+"}
_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"a": b"\a"}


def _unescaped(match: re.Match[bytes]) -> bytes:
    return bytes.fromhex(match[1].decode()) if match[1] else _ESCAPES.get(match[2], match[2])


def parse(text: str, params: Params = (), *, file: bool = False) -> list[tuple[int, list[bytes]]]:
    """Return each command's line number and words. A `?` that stands alone takes the next parameter."""
    if isinstance(params, Mapping):
        raise WorldUsageError("a Redis command has no named placeholders: write ? and give a list")
    piece = rf"""'(?P<single>{_SINGLE[file]})'|"(?P<double>(?:\\.|[^"\\\n])*+)"|(?P<bare>[^ \t\r\n'"]+)"""
    values, commands = list(params), []
    words: list[bytes] = []
    line, joined = 1, False
    for match in re.finditer(rf"(?m)^[ \t]*#.*|{piece}|(?P<open>['\"])|\s", text + "\n"):
        if match.lastgroup == "open":
            raise WorldUsageError(f"line {line}: a quote is never closed")
        part = match[match.lastgroup].encode() if match.lastgroup else b""
        if match.lastgroup == "single":
            part = re.sub(rb"\\'|''" if file else rb"''", b"'", part)
        elif match.lastgroup == "double":
            part = re.sub(rb"\\(?:x([0-9a-fA-F]{2})|(.))", _unescaped, part)
        elif part == b"?" and params and not joined:
            if not values:
                raise WorldUsageError("there are more ? than parameters")
            part = encoded(values.pop(0))
        if match.lastgroup:
            words.append(words.pop() + part if joined else part)
        elif match[0] == "\n" and words:
            commands.append((line, words))
            words = []
        line, joined = line + match[0].count("\n"), bool(match.lastgroup)
    if values:
        raise WorldUsageError("there are more parameters than ?")
    return commands


def guarded_read(
    server: RunningServer, text: str, params: Params, limits: QueryLimits
) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
    """Return the reply to one command as column names and rows, or raise `WorldQueryRejected`."""
    try:
        commands = [words for _, words in parse(text, params)]
        follows_select = len(commands) == 2 and commands[0][0].upper() == b"SELECT"
        if len(commands) != 1 and not follows_select:
            raise WorldUsageError("a query is one command, with or without a line `SELECT n` before it")
        with closing(Session(server, READER, limits.seconds)) as reader:
            reply = decoded(reader.run_all(commands)[-1])
    except WorldUsageError as error:
        denied = isinstance(error.__cause__, redis.exceptions.NoPermissionError)
        raise WorldQueryRejected("this command is not a read; a query can only read" if denied else error) from None
    except WorldUnavailable as error:
        if isinstance(error.__cause__, redis.TimeoutError):
            raise WorldQueryRejected(f"the query ran for more than {limits.seconds:g}s (limits.query_time)") from None
        raise
    verb, items = commands[-1][0].upper(), reply if isinstance(reply, list) else [reply]
    if verb == b"HGETALL":
        return [str(field) for field in items[::2]], [items[1::2]] if items else []
    names, rows = ["value"], [[item] for item in items]
    if verb.startswith(b"Z") and commands[-1][-1].upper() == b"WITHSCORES":
        names, rows = ["member", "score"], [[m, float(s)] for m, s in zip(items[::2], items[1::2], strict=True)]
    if len(rows) > limits.rows:
        raise WorldQueryRejected(f"the answer has more than {limits.rows:,} rows (limits.query_rows)")
    return names, sorted(rows, key=repr) if verb in (b"KEYS", b"SMEMBERS", b"SINTER", b"SUNION", b"SDIFF") else rows
