"""Canned answers in place of a third party's API, and the table of what it was asked."""

import json
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from orch_kinds.serving.messages import Request, Response
from orchestrator.plugin import Change, Column, Kind, Row, Runtime, Table, diff_rows, jsonable, matches

from .arguments import body_of, query_of
from .bodies import JSON
from .front import Front, not_found
from .options import Answer, HttpOptions
from .routes import Operation, find

_REQUESTS = Table(
    "requests",
    (
        *(Column(name, "text") for name in ("tool", "method", "path")),
        *(Column(name, "json") for name in ("query", "body", "headers")),
        Column("status", "integer"),
    ),
)
_SAVED = "requests.json"


def _effects(rows: Iterable[Row]) -> list[Row]:
    """The requests that would have changed the real thing. Headers are left out, as every client sends others."""
    writes = (row for row in rows if row.get("method") not in ("GET", "HEAD", "OPTIONS"))
    return [{k: v for k, v in row.items() if k != "headers"} for row in writes if not _was_turned_down(row)]


def _was_turned_down(row: Row) -> bool:
    return isinstance(row.get("status"), int) and row["status"] >= 400


def _response(answer: Answer) -> Response:
    headers, body = list(answer.headers.items()), (answer.text or "").encode()
    if answer.text is None and "body" in answer.model_fields_set:
        body = json.dumps(jsonable(answer.body)).encode()
    if body and not Response(0, headers).header("content-type"):
        headers.append(("Content-Type", JSON if answer.text is None else "text/plain; charset=utf-8"))
    return Response(answer.status, headers, body)


class StandIn(Front):
    def __init__(self, kind: Kind[HttpOptions], runtime: Runtime, baseline: Path | None) -> None:
        super().__init__(kind, runtime, baseline, None)
        self._baseline: list[Row] = json.loads((baseline / _SAVED).read_text()) if baseline else []
        self._rows = list(self._baseline)
        self._marks: list[str] = []
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()

    @cached_property
    def _routes(self) -> list[Operation]:
        """Each is named by its key in `responses`."""
        bases = {one.base for one in self._operations.values()}
        routes = [Operation.of(route, route) for route in self._options.responses or ()]
        return [Operation(one.name, one.method, one.path, base, one.fixed) for one in routes for base in bases or [""]]

    def start(self) -> None:
        self._learn([Operation.of(route) for route in self._options.responses or ()])

    def _send(self, request: Request) -> Response:
        operation = self._operation(request)
        with self._lock:
            response = self._canned(request)
            self._rows.append(
                {
                    "tool": operation.name,
                    "method": request.method,
                    "path": unquote(request.path),
                    "query": query_of(operation, request),
                    "body": body_of(operation, request),
                    "headers": {name.lower(): value for name, value in request.headers},
                    "status": response.status,
                }
            )
        return response

    _answer = _send

    def _canned(self, request: Request) -> Response:
        responses = self._options.responses or {}
        if not (route := find(self._routes, request)):
            return not_found(
                f"{self._world} is a stand-in, and has no answer for {request.method} {request.path}. "
                f"Add one under its `responses` in orch.yaml, which has: {', '.join(responses) or 'none'}"
            )
        self._asked[route.name] += 1
        return _response(responses[route.name][: self._asked[route.name]][-1])

    def tables(self) -> Sequence[Table]:
        return [_REQUESTS]

    def rows(self, table: str) -> Iterable[Row]:
        copy: list[Row] = jsonable(list(self._rows))
        return copy

    def changes(self) -> Sequence[Change]:
        return diff_rows(_REQUESTS.name, (), _effects(self._baseline), _effects(self.rows(_REQUESTS.name)))

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        with self._lock:
            self._rows += [{one.name: jsonable(row.get(one.name)) for one in _REQUESTS.columns} for row in rows]

    def delete(self, table: str, where: Row) -> int:
        with self._lock:
            before = len(self._rows)
            self._rows = [row for row in self._rows if not all(matches(v, row[k]) for k, v in where.items())]
            return before - len(self._rows)

    def empty(self) -> None:
        """Its answers are the data that a tool would miss."""
        self._rows, self._routes = [], []

    def mark(self, token: str) -> None:
        self._marks.append(token)

    def marks(self) -> list[str]:
        return list(self._marks)

    def settle(self) -> None:
        self._relay.drain(self._runtime.tool_time)

    def freeze(self, folder: Path) -> None:
        super().freeze(folder)
        (folder / _SAVED).write_text(json.dumps(self._rows))
