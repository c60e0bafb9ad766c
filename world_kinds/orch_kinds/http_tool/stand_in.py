"""Canned answers in place of a third party's API, and the table of what it was asked."""

import json
import re
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from orchestrator.net.messages import Request, Response
from orchestrator.plugin import Change, Column, Kind, Listener, Row, Runtime, Table, diff_rows, jsonable, matches, show

from .arguments import body_of, query_of
from .base import HttpStore, not_found
from .bodies import JSON, content
from .options import Answer, HttpOptions
from .routes import Operation, find_operation

_REQUESTS = Table(
    "requests",
    (
        Column("tool", "text"),
        Column("method", "text"),
        Column("path", "text"),
        Column("query", "json"),
        Column("body", "json"),
        Column("headers", "json"),
        Column("status", "integer"),
    ),
)
_REQUESTS_FILE = "requests.json"
_CLIENTS_OWN = re.compile(r"idempoten|request-?id|correlation|trace|auth|key|token|signature|date$|stamp|agent$")
"""Headers that say who asks, or tell one request from the next, and not what is asked for."""


def _effects(rows: Iterable[Row], operations: Mapping[str, Operation]) -> list[Row]:
    """Return the requests that would have changed the real thing. Headers vary by client, unless they are arguments."""
    effects: list[Row] = []
    for row in rows:
        if row.get("method") not in ("GET", "HEAD", "OPTIONS") and not _was_turned_down(row):
            effect = {column: value for column, value in row.items() if column != "headers"}
            arguments = _header_arguments(row, operations.get(row["tool"]))
            if arguments:
                effect["headers"] = arguments
            effects.append(effect)
    return effects


def _header_arguments(row: Row, operation: Operation | None) -> Row:
    parameters = operation.parameters if operation else ()
    declared = {parameter.name.lower() for parameter in parameters if parameter.place == "header"}
    headers = row.get("headers") or {}
    return {name: value for name, value in headers.items() if name in declared and not _CLIENTS_OWN.search(name)}


def _was_turned_down(row: Row) -> bool:
    return isinstance(row.get("status"), int) and row["status"] >= 400


def _matches_all(row: Row, where: Row) -> bool:
    return all(matches(wanted, row[column]) for column, wanted in where.items())


def _response(answer: Answer) -> Response:
    body = b""
    content_type = JSON
    if answer.text is not None:
        body = answer.text.encode()
        content_type = "text/plain; charset=utf-8"
    elif "body" in answer.model_fields_set:
        body = json.dumps(jsonable(answer.body)).encode()
    headers = list(answer.headers.items())
    if body and not Response(answer.status, headers).header("content-type"):
        headers.append(("Content-Type", content_type))
    return Response(answer.status, headers, body)


class StandIn(HttpStore):
    """A world with no service. The proxy gives the canned answers, and each request becomes a row."""

    def __init__(self, kind: Kind[HttpOptions], runtime: Runtime, baseline: Path | None) -> None:
        super().__init__(kind, runtime, baseline, None)
        self._baseline_rows: list[Row] = []
        if baseline:
            self._baseline_rows = json.loads((baseline / _REQUESTS_FILE).read_text())
        self._rows = list(self._baseline_rows)
        self._marks: list[str] = []
        self._times_asked: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._listener: Listener | None = None

    @cached_property
    def _routes(self) -> list[Operation]:
        """The routes that have answers, under each of the document's base paths. Each is named by its key."""
        bases = {operation.base for operation in self._operations.values()} or {""}
        routes = []
        for key in self._options.responses or ():
            route = Operation.of(key)
            for base in bases:
                routes.append(Operation(key, route.method, route.path, base, route.fixed))
        return routes

    def listen(self, listener: Listener) -> None:
        self._listener = listener

    def start(self) -> None:
        self._learn_operations([Operation.of(route) for route in self._options.responses or ()])

    def _answer(self, request: Request) -> Response:
        return self._send(request)

    def _send(self, request: Request) -> Response:
        operation = self._operation_of(request)
        with self._lock:
            response = self._canned_response(request)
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
        if self._listener:
            self._report(self._listener, request, response)
        return response

    def _report(self, listener: Listener, request: Request, response: Response) -> None:
        # A 404 that the contract gives to a read means "there is none", as a query without rows does.
        is_canned = find_operation(self._routes, request) is not None
        found_none = is_canned and response.status == 404 and request.method in ("GET", "HEAD")
        if response.status < 400 or found_none:
            listener.succeeded()
        else:
            listener.failed(f"{response.status} to {request.method} {request.path}: {show(content(response), 400)}")

    def _canned_response(self, request: Request) -> Response:
        """Return the route's next answer. The last one repeats."""
        responses = self._options.responses or {}
        route = find_operation(self._routes, request)
        if route is None:
            return not_found(
                f"{self._world} is a stand-in, and has no answer for {request.method} {request.path}. "
                f"Add one under its `responses` in orch.yaml, which has: {', '.join(responses) or 'none'}"
            )
        answers = responses[route.name]
        index = min(self._times_asked[route.name], len(answers) - 1)
        self._times_asked[route.name] += 1
        return _response(answers[index])

    def tables(self) -> Sequence[Table]:
        return [_REQUESTS]

    def rows(self, table: str) -> Iterable[Row]:
        copy: list[Row] = jsonable(list(self._rows))
        return copy

    def changes(self) -> Sequence[Change]:
        before = _effects(self._baseline_rows, self._operations)
        after = _effects(self.rows(_REQUESTS.name), self._operations)
        return diff_rows(_REQUESTS.name, (), before, after)

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        with self._lock:
            for row in rows:
                self._rows.append({column.name: jsonable(row.get(column.name)) for column in _REQUESTS.columns})

    def delete(self, table: str, where: Row) -> int:
        with self._lock:
            before = len(self._rows)
            self._rows = [row for row in self._rows if not _matches_all(row, where)]
            return before - len(self._rows)

    def empty(self) -> None:
        """Drop the answers as well as the rows, as the answers are the data that a tool would miss."""
        self._rows = []
        self._routes = []

    def mark(self, token: str) -> None:
        self._marks.append(token)

    def marks(self) -> list[str]:
        return list(self._marks)

    def settle(self) -> None:
        self._relay.drain(self._runtime.tool_time)

    def freeze(self, folder: Path) -> None:
        super().freeze(folder)
        (folder / _REQUESTS_FILE).write_text(json.dumps(self._rows))
