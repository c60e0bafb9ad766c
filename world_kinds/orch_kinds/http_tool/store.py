"""A running service as a world. Every lease starts its own, so no memory and no pool outlives one."""

import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from orch_kinds.serving.client import fetch
from orch_kinds.serving.messages import Request, Response
from orch_kinds.serving.service import Service, require_running, unavailable, wait_healthy
from orchestrator.plugin import (
    Change,
    Ending,
    Kind,
    Row,
    Runtime,
    Table,
    WorldUnavailable,
    WorldUsageError,
    diff_rows,
    show,
)

from .bodies import content
from .front import Front, not_found
from .options import HttpOptions
from .state import rows_in, table_of

_DYING_TIME = 0.5  # a connection drops a moment before its process is seen to have ended
_MOST_REDIRECTS = 3


class ServiceStore(Front):
    markable = False

    def __init__(self, kind: Kind[HttpOptions], runtime: Runtime, baseline: Path | None, service: Service) -> None:
        self._service = service
        self._starting = threading.Lock()
        self._first: dict[str, list[Row]] | None = None
        """The tables as they were once it had started."""
        self._emptied = self._excused = False
        super().__init__(kind, runtime, baseline, service)

    def start(self) -> None:
        if self._first is not None:
            return
        with self._starting:
            if self._first is None:
                options = self._options
                self._require_own_port()
                health = self._get(options.health) if options.health else None
                wait_healthy(self._service, self._world, health, options.start_time)
                self._learn()
                self._first = {table: self._read(table) for table in options.state}

    def _require_own_port(self) -> None:
        if self._options.run and self._options.port:
            with suppress(ConnectionError), self._service.connect():
                raise WorldUnavailable(
                    f"the port {self._options.port} of the world {self._world} is taken, by another program or, where "
                    "sandboxes share a network, by another lease. Start the service on ${port} and remove `port`, "
                    "or use bubblewrap or Docker."
                )

    def _send(self, request: Request) -> Response:
        try:
            return self._fetch(request)
        except ConnectionError:
            self._excused = True  # the call's ending tells of it
            raise

    def _fetch(self, request: Request) -> Response:
        """A redirect that repeats the request is followed, within the service: frameworks mend a slash that way."""
        response = fetch(self._service.connect, request, self._runtime.tool_time)
        for _ in range(_MOST_REDIRECTS):
            to = urlsplit(response.header("location"))
            repeats = response.status in (307, 308) or (response.status in (301, 302) and request.method == "GET")
            if (
                not repeats
                or not to.path.startswith("/")
                or to.netloc not in ("", request.header("host") or "localhost")
            ):
                break
            request = replace(request, target=to.path + (to.query and f"?{to.query}"))
            response = fetch(self._service.connect, request, self._runtime.tool_time)
        return response

    def _answer(self, request: Request) -> Response | None:
        return not_found(f"the world {self._world} has been emptied") if self._emptied else None

    def _dropped(self, why: str) -> Ending:
        deadline = time.monotonic() + _DYING_TIME
        while self._service.exit_status is None and time.monotonic() < deadline:
            time.sleep(0.02)
        try:
            require_running(self._service, self._world)
        except WorldUnavailable as death:
            return Ending("crashed", detail=str(death))
        self._excused = False
        return Ending("crashed", detail=why)

    def call(self, tool: str, args: Row) -> Ending:
        require_running(self._service, self._world)
        ending = super().call(tool, args)
        if ending.status == "crashed" and "\n" not in ending.detail:
            # The answer seldom says what went wrong, and a traceback ends with it.
            log = [line for line in self._service.log().splitlines() if line.strip()][-4:]
            return replace(ending, detail="\n  ".join([ending.detail + "\nIts log ends:" * bool(log), *log]))
        return ending

    def _listing(self, key: str, target: str) -> Response:
        try:
            response = self._fetch(self._get(target))
        except OSError as error:
            require_running(self._service, self._world)
            raise unavailable(self._service, f"{key} of the world {self._world}: GET {target}: {error}") from None
        if response.status >= 300:
            answer = f"GET {target} answers {response.status} {show(content(response), 200)}"
            raise unavailable(self._service, f"{key} of the world {self._world}: {answer}. Check it, and `headers`.")
        return response

    def _read_document(self, name: str) -> bytes:
        on_service = (self._options.openapi or "").startswith("/")
        return self._listing("openapi", name).body if on_service else super()._read_document(name)

    def _read(self, table: str) -> list[Row]:
        target = self._options.state[table]
        answer = content(self._listing(f"state.{table}", target))
        if not isinstance(answer, list | dict):
            raise WorldUnavailable(
                f"state.{table} of the world {self._world}: GET {target} gives {show(answer, 200)}, "
                "not a JSON list or object. Name a route that lists the rows."
            )
        return rows_in(answer, table)

    def tables(self) -> Sequence[Table]:
        return [table_of(name, *self._then_and_now(name)) for name in self._written.state]

    def _then_and_now(self, table: str) -> tuple[list[Row], list[Row]]:
        self.start()
        assert self._first is not None
        return self._first[table], self._read(table)

    def rows(self, table: str) -> Iterable[Row]:
        return self._then_and_now(table)[1]

    def changes(self) -> Sequence[Change]:
        sides = {table: self._then_and_now(table) for table in self._first or ()}
        return [one for name, both in sides.items() for one in diff_rows(name, table_of(name, *both).key, *both)]

    def _refuse_write(self) -> NoReturn:
        raise WorldUsageError(f"the world {self._world} is read through its service. Change it by calling a tool.")

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        self._refuse_write()

    def delete(self, table: str, where: Row) -> int:
        self._refuse_write()

    def update(self, table: str, where: Row, values: Row) -> int:
        self._refuse_write()

    def empty(self) -> None:
        """Its rows are out of reach, so the proxy finds nothing in its place."""
        self._emptied = True

    def settle(self) -> None:
        finished = self._relay.drain(self._runtime.tool_time)
        if not self._excused:
            require_running(self._service, self._world, "while it was in use")
        if not finished and not self._written.state:  # or it might still write while the trial is graded
            self._excused = True
            self._service.stop()

    def freeze(self, folder: Path) -> None:
        super().freeze(folder)
        changed = self.changes()
        self._service.stop()
        if changed and not self._written.uses:
            raise WorldUsageError(
                f"the build changed the memory of the world {self._world} ({changed[0]}), but every lease starts the "
                "service afresh. Have it load those rows as it starts, or move the step to a scenario's `setup`."
            )

    def close(self) -> None:
        self._relay.drain(0)
        self._service.stop()
