"""A running service as a world. Every lease starts its own, so no memory and no pool outlives one."""

import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from orch_kinds.serving.service import Service, client_for, require_running, unavailable, wait_healthy
from orchestrator.net.messages import Request, Response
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

from .base import HttpStore, not_found
from .bodies import content
from .options import HttpOptions
from .pages import next_page, paging_fields
from .state import rows_in, table_of

_DYING_TIME = 0.5  # a connection drops a moment before its process is seen to have ended
_LOG_LINES_OF_A_CRASH = 4


class ServiceStore(HttpStore):
    """A world whose service answers the requests. Its tables are what the routes under `state` list."""

    markable = False

    def __init__(self, kind: Kind[HttpOptions], runtime: Runtime, baseline: Path | None, service: Service) -> None:
        self._service = service
        self._starting = threading.Lock()
        self._initial_rows: dict[str, list[Row]] | None = None
        """The tables as they were once the service had started."""
        self._emptied = False
        self._exit_is_explained = False
        """Whether a call's ending tells of the service's exit, or orch stopped it. `settle` then does not complain."""
        super().__init__(kind, runtime, baseline, service)

    def start(self) -> None:
        if self._initial_rows is not None:
            return
        with self._starting:
            if self._initial_rows is not None:
                return
            options = self._options
            self._require_own_port()
            health = self._get_request(options.health) if options.health else None
            wait_healthy(self._service, self._world, health, options.start_time)
            self._learn_operations()
            self._initial_rows = {table: self._read_table(table) for table in options.state}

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
            self._exit_is_explained = True
            raise

    def _fetch(self, request: Request) -> Response:
        """Follow a redirect that repeats the request within the service, as frameworks mend a slash that way."""
        redirects = [307, 308]
        if request.method == "GET":
            redirects += [301, 302]
        return client_for(self._service).fetch(request, seconds=self._runtime.tool_time, follow=redirects)

    def _answer(self, request: Request) -> Response | None:
        if self._emptied:
            return not_found(f"the world {self._world} has been emptied")
        return None

    def _dropped(self, why: str) -> Ending:
        deadline = time.monotonic() + _DYING_TIME
        while self._service.exit_status is None and time.monotonic() < deadline:
            time.sleep(0.02)
        try:
            require_running(self._service, self._world)
        except WorldUnavailable as error:
            return Ending("crashed", detail=str(error))
        self._exit_is_explained = False
        return Ending("crashed", detail=why)

    def call(self, tool: str, args: Row) -> Ending:
        require_running(self._service, self._world)
        ending = super().call(tool, args)
        if ending.status != "crashed" or "\n" in ending.detail:
            return ending
        # The answer seldom says what went wrong, and a traceback ends with it.
        lines = [line for line in self._service.log().splitlines() if line.strip()]
        if not lines:
            return ending
        detail = "\n  ".join([f"{ending.detail}\nIts log ends:", *lines[-_LOG_LINES_OF_A_CRASH:]])
        return replace(ending, detail=detail)

    def _get(self, key: str, target: str) -> Response:
        """Fetch the path that the option `key` names. A failure is the world's, and names the option."""
        try:
            response = self._fetch(self._get_request(target))
        except OSError as error:
            require_running(self._service, self._world)
            raise unavailable(self._service, f"{key} of the world {self._world}: GET {target}: {error}") from None
        if response.status >= 300:
            answer = f"GET {target} answers {response.status} {show(content(response), 200)}"
            raise unavailable(self._service, f"{key} of the world {self._world}: {answer}. Check it, and `headers`.")
        return response

    def _read_document(self, name: str) -> bytes:
        if (self._options.openapi or "").startswith("/"):
            return self._get("openapi", name).body
        return super()._read_document(name)

    def _read_table(self, table: str) -> list[Row]:
        target: str | None = self._options.state[table]
        rows: list[Row] = []
        last_page = None
        asked = set()
        while target is not None:
            response = self._get(f"state.{table}", target)
            answer = content(response)
            where = f"state.{table} of the world {self._world}: GET {target}"
            if not isinstance(answer, list | dict):
                raise WorldUnavailable(
                    f"{where} gives {show(answer, 200)}, not a JSON list or object. Name a route that lists the rows."
                )
            page = rows_in(answer, table)
            if page == last_page or target in asked:
                raise WorldUnavailable(
                    f"{where} repeats an earlier page, so some rows cannot be read. "
                    "Name a route that lists them all, as with ?limit=100000."
                )
            rows += page
            if not page or page == [answer]:  # an object that is one row has no pages
                break
            last_page = page
            asked.add(target)
            target = next_page(target, response.header("link") or "", paging_fields(answer), len(rows))
        return rows

    def _initial_and_current_rows(self, table: str) -> tuple[list[Row], list[Row]]:
        self.start()
        assert self._initial_rows is not None
        return self._initial_rows[table], self._read_table(table)

    def tables(self) -> Sequence[Table]:
        tables = []
        for name in self._written_options.state:
            initial, current = self._initial_and_current_rows(name)
            tables.append(table_of(name, initial, current))
        return tables

    def rows(self, table: str) -> Iterable[Row]:
        _, current = self._initial_and_current_rows(table)
        return current

    def changes(self) -> Sequence[Change]:
        changes: list[Change] = []
        for name in self._initial_rows or ():
            initial, current = self._initial_and_current_rows(name)
            key = table_of(name, initial, current).key
            changes += diff_rows(name, key, initial, current)
        return changes

    def _refuse_write(self) -> NoReturn:
        raise WorldUsageError(f"the world {self._world} is read through its service. Change it by calling a tool.")

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        self._refuse_write()

    def delete(self, table: str, where: Row) -> int:
        self._refuse_write()

    def update(self, table: str, where: Row, values: Row) -> int:
        self._refuse_write()

    def empty(self) -> None:
        """Have the proxy answer 404 in the service's place, as orch cannot delete the service's rows."""
        self._emptied = True

    def settle(self) -> None:
        finished = self._relay.drain(self._runtime.tool_time)
        if not self._exit_is_explained:
            require_running(self._service, self._world, "while it was in use")
        if not finished and not self._written_options.state:  # or it might still write while the trial is graded
            self._exit_is_explained = True
            self._service.stop()

    def freeze(self, folder: Path) -> None:
        super().freeze(folder)
        changed = self.changes()
        self._service.stop()
        if changed and not self._written_options.uses:
            raise WorldUsageError(
                f"the build changed the memory of the world {self._world} ({changed[0]}), but every lease starts the "
                "service afresh. Have it load those rows as it starts, or move the step to a scenario's `setup`."
            )

    def close(self) -> None:
        self._relay.drain(0)
        self._service.stop()
