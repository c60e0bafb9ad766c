"""One lease's MCP server. It has no rows of its own: what its tools change is in the worlds that it uses."""

import json
import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orch_kinds.serving.service import describe_exit, with_log
from orchestrator.plugin import Ending, Row, Runtime, Store, Table, WorldUnavailable, WorldUsageError, jsonable

from .options import McpOptions
from .stdio import StdioServer
from .streamable import HttpServer
from .tracebacks import explain_from_log
from .tracker import RequestTracker

if TYPE_CHECKING:
    from .client import Session

_TOOLS_FILE = "tools.json"
_DYING_TIME = 1.0  # a connection to the server breaks a moment before its end is known


class McpStore(Store):
    markable = False

    def __init__(self, name: str, options: McpOptions, runtime: Runtime, baseline: Path | None) -> None:
        self._name = name
        self._options = options
        self._runtime = runtime
        self._tools: dict[str, Any] | None = None
        """The schemas of each tool. A build asks the server for them, and a lease reads them from the baseline."""
        if baseline:
            self._tools = json.loads((baseline / _TOOLS_FILE).read_text())
        self._session: Session | None = None

        self._server: HttpServer | StdioServer
        if options.endpoint:
            self._port = options.port or runtime.free_port()
            self._server = HttpServer(name, runtime, self._port, self._resolved_options, self._new_tracker)
        else:
            self._server = StdioServer(runtime, lambda: self._resolved_options().run, self._new_tracker)
            runtime.intercept(f"cd {shlex.quote(runtime.in_repo('.'))} && {options.run}", self._server.serve)

        proxy_port = runtime.route(self._server.relay.serve)
        for address in options.listen:
            runtime.route(self._server.relay.serve, address)
        if not options.endpoint:
            self._port = proxy_port
        self.placeholders = {"url": self._url(proxy_port), "port": proxy_port}

    def _url(self, port: int) -> str:
        return f"http://127.0.0.1:{port}{self._options.endpoint or '/mcp'}"

    def _resolved_options(self) -> McpOptions:
        options: McpOptions = self._runtime.options(port=self._port, url=self._url(self._port))
        return options

    def _new_tracker(self) -> RequestTracker:
        return RequestTracker(self._runtime.recorder, self._tools or {}, self._server.log)

    def _complaint(self, what: str) -> str:
        return with_log(f"the MCP server of the world {self._name} {what}", self._server.log())

    def _how_it_ended(self, patience: float = 0) -> str | None:
        """Return how the server ended, or None if it still runs after `patience` seconds."""
        deadline = time.monotonic() + patience
        while True:
            status = self._server.exit_status
            if status is not None:
                return describe_exit(status)
            if time.monotonic() >= deadline:
                return None
            time.sleep(0.02)

    def _require_running(self) -> None:
        if not self._session:
            return
        how = self._how_it_ended()
        if how:
            raise WorldUnavailable(self._complaint(how))

    def start(self) -> None:
        self._require_running()
        if self._session:
            return
        from .client import Session  # the SDK is slow to import

        seconds = self._options.start_time
        try:
            self._session = Session(self._server.launch())
            self._session.wait_until_open(seconds)
            if self._tools is None:
                self._tools = self._session.tools(seconds)
        except (TimeoutError, ConnectionError) as error:
            complaint = self._complaint(self._why_not_started(error))
            self._stop()
            raise WorldUnavailable(complaint) from None

    def _why_not_started(self, error: TimeoutError | ConnectionError) -> str:
        endpoint = self._options.endpoint
        if endpoint:
            advice = f"Check that it speaks streamable HTTP at {endpoint}, and any `headers` that it needs."
        else:
            advice = "If it speaks HTTP, give its path:  endpoint: /mcp"
        if isinstance(error, TimeoutError):
            return f"did not answer in {self._options.start_time:g}s. If it is only slow, raise `start_time`. {advice}"
        how = self._how_it_ended(_DYING_TIME)
        if how:
            return f"{how} before it was ready"
        return f"did not open a session: {error}. {advice}"

    def tools(self) -> Mapping[str, Mapping[str, Any]]:
        if self._tools is None:
            self.start()
        return {name: schemas["input"] for name, schemas in (self._tools or {}).items()}

    def call(self, tool: str, args: dict[str, Any]) -> Ending:
        """A server that hangs or dies is ended, so that it cannot write later. The next call gets another."""
        self.start()
        assert self._session
        seconds = self._runtime.tool_time
        try:
            ending = self._session.call(tool, jsonable(args), seconds)
            return explain_from_log(tool, ending, self._server.log)
        except TimeoutError:
            ending = Ending("timeout", detail=f"{tool} ran for more than {seconds:g}s (limits.tool_time)")
        except ConnectionError as error:
            what = self._how_it_ended(_DYING_TIME) or f"gave no answer: {error}"
            ending = Ending("crashed", detail=self._complaint(what))
        self._stop()
        return ending

    def settle(self) -> None:
        drained = self._server.drain(self._runtime.tool_time)
        self._require_running()
        if not drained:
            self._stop()

    def _stop(self) -> None:
        if self._session:
            self._session.close()
        self._session = None
        self._server.stop()

    def close(self) -> None:
        self._stop()

    def freeze(self, folder: Path) -> None:
        self.tools()
        (folder / _TOOLS_FILE).write_text(json.dumps(self._tools))

    def tables(self) -> Sequence[Table]:
        return ()

    def rows(self, table: str) -> Iterable[Row]:
        raise self._no_tables()

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        raise self._no_tables()

    def delete(self, table: str, where: Row) -> int:
        raise self._no_tables()

    def _no_tables(self) -> WorldUsageError:
        return WorldUsageError(f"the world {self._name} has no tables. Name one of the worlds that it uses.")
