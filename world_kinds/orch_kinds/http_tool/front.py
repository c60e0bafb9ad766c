"""What a service and a stand-in share: the proxy, the tools and the calls."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from orch_kinds.serving.messages import Request, Response
from orch_kinds.serving.relay import Relay, Watch
from orch_kinds.serving.service import Service
from orchestrator.plugin import Ending, Kind, Runtime, Store, Ticket, WorldUsageError, read_text, suggest

from .arguments import arguments_of, escaped, request_for, schema_of
from .bodies import JSON, content
from .envelopes import CALL_ID, Asked, answering, opened, unwrapped, wrapped
from .faults import strike
from .openapi import Document
from .options import HttpOptions
from .recording import Recording, ending_of
from .routes import Operation, Parameter, find, name_for, named

_OPERATIONS = "operations.json"


@lru_cache(maxsize=16)
def _frozen_operations(baseline: Path) -> list[Operation]:
    saved = json.loads((baseline / _OPERATIONS).read_text())
    return [Operation(**{**one, "parameters": [Parameter(**each) for each in one["parameters"]]}) for one in saved]


def not_found(message: str) -> Response:
    return Response(404, [("Content-Type", JSON)], json.dumps({"error": message}).encode())


class Front(Store):
    def __init__(
        self, kind: Kind[HttpOptions], runtime: Runtime, baseline: Path | None, service: Service | None
    ) -> None:
        self._world, self._written, self._repo, self._runtime = kind.name, kind.options, kind.host.repo, runtime
        self._known = _frozen_operations(baseline) if baseline else None
        self._operations = named(self._known or (), runtime.tools)
        self._relay = Relay(service, self._observe)
        port = runtime.route(self._relay.serve)
        self.placeholders = {"url": f"http://127.0.0.1:{port}", "host": "127.0.0.1", "port": port}
        if kind.options.listen:
            runtime.route(self._relay.serve, kind.options.listen)

    @abstractmethod
    def _answer(self, request: Request) -> Response | None:
        """What the proxy says in the service's place, if anything."""

    @abstractmethod
    def _send(self, request: Request) -> Response:
        """A request of orch's own."""

    def _dropped(self, why: str) -> Ending:
        return Ending("crashed", detail=why)

    @cached_property
    def _options(self) -> HttpOptions:
        """Not before the start, as the other worlds' placeholders have no values until then."""
        options: HttpOptions = self._runtime.options(**self.placeholders)
        return options

    def _get(self, target: str) -> Request:
        return request_for(Operation("", "GET", escaped(target)), {}, self._options.headers)

    def _read_document(self, name: str) -> bytes:
        file = (self._repo / name).resolve()
        if not file.is_relative_to(self._repo.resolve()) or not file.is_file():
            raise WorldUsageError(f"openapi: {name} is not a file of the repo. A path on the service starts with /.")
        return read_text(file, 64 << 20).encode()

    def _learn(self, routes: Sequence[Operation] = ()) -> None:
        """Only a build reads the document. `routes` are operations too, where it has none like them."""
        if self._known is not None:
            return
        listed = Document(self._options.openapi, self._read_document).operations() if self._options.openapi else []
        given = {name.lower() for name in self._options.headers}
        self._known = [
            replace(one, parameters=[p for p in one.parameters if p.place != "header" or p.name.lower() not in given])
            for one in listed
            if not self._is_upkeep(one.method, one.path) and not self._is_upkeep(one.method, one.base + one.path)
        ]
        for route in routes:
            if not any(one.match(Request(route.method, route.path)) is not None for one in listed):
                self._known.append(route)
        self._operations = named(self._known, self._runtime.tools)

    def _is_upkeep(self, method: str, path: str) -> bool:
        paths = [one.partition("?")[0] for one in (self._options.health, self._options.openapi) if one]
        return method in ("GET", "HEAD") and path in paths

    def _envelope(self, tool: str) -> str:
        given = self._written.envelope if self._runtime.tools.get(tool) else None
        return (given.get(tool) if isinstance(given, dict) else given) or ""

    def _enveloped(self, request: Request) -> list[Asked]:
        for tool, operation in self._operations.items():
            envelope = self._envelope(tool)
            if envelope and operation.match(request) is not None and (calls := unwrapped(envelope, content(request))):
                return calls
        return []

    def _request(self, tool: str, args: dict[str, Any]) -> Request:
        if not (envelope := self._envelope(tool)):
            return request_for(self._operations[tool], args, self._options.headers)
        route = Operation.of(self._runtime.tools[tool] or "")
        in_route = {one.name: args.get(one.name) for one in route.parameters}
        whole = replace(route, base=self._operations[tool].base, body={"type": "string"}, media_type=JSON)
        return request_for(whole, {**in_route, "body": wrapped(envelope, tool, args)}, self._options.headers)

    def _operation(self, request: Request) -> Operation:
        if calls := self._enveloped(request):
            return self._operations.get(calls[0].tool) or Operation(calls[0].tool, request.method, "")
        operations = [one for name, one in self._operations.items() if not self._envelope(name)]
        found = find(operations, request)
        if found and found.name not in self._runtime.tools and not found.documented:
            # A canned answer for one value of an argument is no tool of its own.
            found = find((one for one in operations if one.name in self._runtime.tools), request) or found
        return found or Operation(name_for(request.method, request.path), request.method, "")

    def _observe(self, request: Request) -> Watch | None:
        self.start()
        operation, recorder = self._operation(request), self._runtime.recorder
        calls = self._enveloped(request) or [Asked(operation.name, arguments_of(operation, request))]
        is_upkeep = self._is_upkeep(request.method, request.path) and not self._runtime.tools.get(operation.name)
        begun: list[tuple[Asked, Ticket]] = []
        for call in () if is_upkeep else calls:
            if (ticket := recorder.before(call.tool, call.args)) is None:
                return None
            begun.append((call, ticket))
        watch = Recording(recorder, begun, self._dropped) if begun else Watch()
        effects = [(call, ticket.effect) for call, ticket in begun if ticket.effect]
        if all(effect.runs for _, effect in effects):  # a stand-in notes each request that reaches it
            watch.answer = self._answer(request)
        for call, effect in effects:
            strike(watch, replace(effect, result=answering(calls, call, effect.result)), operation.success)
        return watch

    def tools(self) -> Mapping[str, Mapping[str, Any] | str]:
        def why_not(name: str) -> str:
            return (
                f"the world {self._world} has no operation {name}. {suggest(name, self._operations)}\n"
                f"Give the tool its route, as in:  http: GET /path"
            )

        missing = {name: why_not(name) for name in self._runtime.tools if name not in self._operations}
        # What the document says of a route with an envelope is about the message, and not about the arguments.
        read = {name: {} if self._envelope(name) else schema_of(one) for name, one in self._operations.items()}
        return {**read, **self._runtime.schemas, **missing}

    def call(self, tool: str, args: dict[str, Any]) -> Ending:
        self.start()
        if tool not in self._operations:
            return Ending("refused", detail=f"there is no tool {tool}. {suggest(tool, self._operations)}")
        try:
            return opened(self._envelope(tool), CALL_ID, ending_of(self._send(self._request(tool, args))))
        except ValueError as error:
            return Ending("refused", detail=str(error))
        except TimeoutError:
            return Ending("timeout", detail=f"{tool} ran for more than {self._runtime.tool_time:g}s (limits.tool_time)")
        except OSError:
            return self._dropped("the service dropped the connection")

    def freeze(self, folder: Path) -> None:
        self.start()
        (folder / _OPERATIONS).write_text(json.dumps([asdict(one) for one in self._known or ()]))
