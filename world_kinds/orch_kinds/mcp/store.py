"""One lease's MCP server. It has no rows of its own: what its tools change is in the worlds that it uses."""

import json
import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orch_kinds.serving.service import death, with_log
from orchestrator.plugin import Ending, Row, Runtime, Store, Table, WorldUnavailable, WorldUsageError, jsonable

from .messages import Ledger
from .stdio import StdioServer
from .streamable import HttpServer
from .tracebacks import explained

if TYPE_CHECKING:
    from . import McpOptions
    from .client import Session

_TOOLS = "tools.json"


class McpStore(Store):
    markable = False

    def __init__(self, name: str, options: "McpOptions", runtime: Runtime, baseline: Path | None) -> None:
        self._name, self._options, self._runtime = name, options, runtime
        self._tools: dict[str, Any] | None = json.loads((baseline / _TOOLS).read_text()) if baseline else None
        self._session: Session | None = None
        self._server: HttpServer | StdioServer
        if options.endpoint:
            self._port = options.port or runtime.free_port()
            self._server = HttpServer(name, runtime, self._port, self._resolved, self._ledger)
        else:
            self._server = StdioServer(runtime, lambda: self._resolved().run, self._ledger)
            runtime.intercept(f"cd {shlex.quote(runtime.in_repo('.'))} && {options.run}", self._server.serve)
        proxy = runtime.route(self._server.relay.serve)
        for address in options.listen:
            runtime.route(self._server.relay.serve, address)
        if not options.endpoint:
            self._port = proxy
        self.placeholders = {"url": self._url(proxy), "port": proxy}

    def _url(self, port: int) -> str:
        return f"http://127.0.0.1:{port}{self._options.endpoint or '/mcp'}"

    def _resolved(self) -> "McpOptions":
        options: McpOptions = self._runtime.options(port=self._port, url=self._url(self._port))
        return options

    def _trouble(self, what: str) -> str:
        return with_log(f"the MCP server of the world {self._name} {what}", self._server.log())

    def _death(self, patience: float = 0) -> str:
        """How the server ended, if it has. A connection to it breaks a moment before that is known."""
        end = time.monotonic() + patience
        while (status := self._server.exit_status) is None and time.monotonic() < end:
            time.sleep(0.02)
        return death(status)

    def _require_running(self) -> None:
        if self._session and (how := self._death()):
            raise WorldUnavailable(self._trouble(how))

    def start(self) -> None:
        self._require_running()
        if self._session:
            return
        from .client import Session

        seconds, endpoint = self._options.start_time, self._options.endpoint
        advice = f"Check that it speaks streamable HTTP at {endpoint}, and any `headers` that it needs."
        advice = advice if endpoint else "If it speaks HTTP, give its path:  endpoint: /mcp"
        try:
            self._session = Session(self._server.launch())
            self._session.greet(seconds)
            if self._tools is None:
                self._tools = self._session.tools(seconds)
        except TimeoutError:
            what = f"did not answer in {seconds:g}s. If it is only slow, raise `start_time`. {advice}"
        except ConnectionError as error:
            how = self._death(patience=1)
            what = f"{how} before it was ready" if how else f"did not open a session: {error}. {advice}"
        else:
            return
        complaint = self._trouble(what)
        self._stop()
        raise WorldUnavailable(complaint)

    def tools(self) -> Mapping[str, Mapping[str, Any]]:
        if self._tools is None:
            self.start()
        return {name: schemas["input"] for name, schemas in (self._tools or {}).items()}

    def _ledger(self) -> Ledger:
        return Ledger(self._runtime.recorder, self._tools or {}, self._server.log)

    def call(self, tool: str, args: dict[str, Any]) -> Ending:
        """A server that hangs or dies is ended, so that it cannot write later. The next call gets another."""
        self.start()
        assert self._session
        seconds = self._runtime.tool_time
        try:
            return explained(tool, self._session.call(tool, jsonable(args), seconds), self._server.log)
        except TimeoutError:
            ending = Ending("timeout", detail=f"{tool} ran for more than {seconds:g}s (limits.tool_time)")
        except ConnectionError as error:
            ending = Ending("crashed", detail=self._trouble(self._death(patience=1) or f"gave no answer: {error}"))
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
        (folder / _TOOLS).write_text(json.dumps(self._tools))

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
