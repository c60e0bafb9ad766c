"""The messages that were published, as rows.

Redis keeps no message, and a subscriber of orch's would raise the count that PUBLISH returns. So a connection monitors
the server, which shows each command as it runs, also within a transaction or a script.
"""

import re
from collections.abc import Sequence

from orchestrator.plugin import Row, WorldUnavailable, WorldUsageError, matches

from .commands import parse
from .server import ADMIN, RunningServer, Session
from .tables import PUBLISHED, decoded, encoded

_PUBLISH = re.compile(rb'[^"]*"s?publish" (.*)', re.IGNORECASE)


class Published:
    def __init__(self, server: RunningServer) -> None:
        self._monitor = Session(server, ADMIN)
        self._monitor.run("MONITOR")
        self._rows: list[Row] = []
        self._has_gap = False

    def rows(self) -> list[Row]:
        # A session that fails connects anew, and then no longer monitors.
        if self._has_gap:
            raise WorldUnavailable("the Redis server stopped answering, so what was published is not known")
        self._has_gap = True
        for line in self._monitor.pushed():
            found = _PUBLISH.fullmatch(line)
            if found:
                [(_, (channel, message))] = parse(found[1].decode())
                self._rows.append({"channel": decoded(channel), "message": decoded(message)})
        self._has_gap = False
        return list(self._rows)

    def insert(self, rows: Sequence[Row]) -> None:
        """Add rows without sending them, as a regrade must not set a subscriber to work again."""
        if any(row.get("channel") is None or row.get("message") is None for row in rows):
            raise WorldUsageError(f"a row of {PUBLISHED.name} needs channel and message")
        added = [{name: decoded(encoded(row[name])) for name in ("channel", "message")} for row in rows]
        self._rows = self.rows() + added

    def delete(self, where: Row) -> int:
        rows = self.rows()
        self._rows = [row for row in rows if not all(matches(value, row[name]) for name, value in where.items())]
        return len(rows) - len(self._rows)

    def close(self) -> None:
        self._monitor.close()
