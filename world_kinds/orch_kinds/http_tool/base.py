"""What a service and a stand-in share: the proxy, the tools and the calls."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from orch_kinds.serving.relay import Relay
from orch_kinds.serving.service import Service
from orch_kinds.serving.watch import Watch
from orchestrator.formats.input_files import is_input
from orchestrator.net.messages import Request, Response
from orchestrator.plugin import Ending, Kind, Runtime, Store, Ticket, WorldUsageError, read_text, suggest

from .arguments import arguments_of, escaped, request_for, schema_of
from .bodies import JSON, content
from .envelopes import CALL_ID, ToolCall, unwrap_calls, unwrap_ending, wrap_call, wrap_false_result
from .faults import apply_effect
from .openapi import Document
from .options import HttpOptions
from .recording import Recording, ending_of
from .routes import Operation, Parameter, find_operation, name_for, operations_by_tool

_OPERATIONS_FILE = "operations.json"
_LONGEST_DOCUMENT = 64 << 20


@lru_cache(maxsize=16)
def _frozen_operations(baseline: Path) -> list[Operation]:
    operations = []
    for fields in json.loads((baseline / _OPERATIONS_FILE).read_text()):
        fields["parameters"] = [Parameter(**parameter) for parameter in fields["parameters"]]
        operations.append(Operation(**fields))
    return operations


def not_found(message: str) -> Response:
    return Response(404, [("Content-Type", JSON)], json.dumps({"error": message}).encode())


class HttpStore(Store):
    """A world behind the recording proxy. A subclass says who answers the requests."""

    def __init__(
        self, kind: Kind[HttpOptions], runtime: Runtime, baseline: Path | None, service: Service | None
    ) -> None:
        self._world = kind.name
        self._written_options = kind.options
        """The options with their placeholders still in them."""
        self._repo = kind.host.repo
        self._runtime = runtime
        self._known_operations: list[Operation] | None = None
        """All that the service offers. A build learns them at the start, and a lease reads them from the baseline."""
        if baseline:
            self._known_operations = _frozen_operations(baseline)
        self._operations = operations_by_tool(self._known_operations or (), runtime.tools)

        self._relay = Relay(service, self._observe)
        port = runtime.route(self._relay.serve)
        self.placeholders = {"url": f"http://127.0.0.1:{port}", "host": "127.0.0.1", "port": port}
        if kind.options.listen:
            runtime.route(self._relay.serve, kind.options.listen)

    @abstractmethod
    def _answer(self, request: Request) -> Response | None:
        """Return what the proxy says in the service's place, or None to ask the service."""

    @abstractmethod
    def _send(self, request: Request) -> Response:
        """Return the response to a request of orch's own."""

    def _dropped(self, why: str) -> Ending:
        """Return the ending of a call that got no response."""
        return Ending("crashed", detail=why)

    @cached_property
    def _options(self) -> HttpOptions:
        """The options with their placeholders filled in. Other worlds' placeholders have no values until the start."""
        options: HttpOptions = self._runtime.options(**self.placeholders)
        return options

    def _get_request(self, target: str) -> Request:
        return request_for(Operation("", "GET", escaped(target)), {}, self._options.headers)

    def _read_document(self, name: str) -> bytes:
        file = (self._repo / name).resolve()
        if not file.is_relative_to(self._repo.resolve()) or not is_input(file):
            raise WorldUsageError(f"openapi: {name} is not a file of the repo. A path on the service starts with /.")
        return read_text(file, _LONGEST_DOCUMENT).encode()

    def _learn_operations(self, routes: Sequence[Operation] = ()) -> None:
        """Read the OpenAPI document, which only a build does. `routes` are added where it has none like them."""
        if self._known_operations is not None:
            return
        documented: Sequence[Operation] = []
        if self._options.openapi:
            documented = Document(self._options.openapi, self._read_document).operations()

        known = []
        for operation in documented:
            paths = (operation.path, operation.base + operation.path)
            if not any(self._is_upkeep(operation.method, path) for path in paths):
                known.append(self._without_given_headers(operation))
        for route in routes:
            if find_operation(documented, Request(route.method, route.path)) is None:
                known.append(route)
        self._known_operations = known
        self._operations = operations_by_tool(known, self._runtime.tools)

    def _without_given_headers(self, operation: Operation) -> Operation:
        """A header that the world's `headers` give is no argument of a tool."""
        given = {name.lower() for name in self._options.headers}
        parameters = [
            parameter
            for parameter in operation.parameters
            if parameter.place != "header" or parameter.name.lower() not in given
        ]
        return replace(operation, parameters=parameters)

    def _is_upkeep(self, method: str, path: str) -> bool:
        """Return whether this is the health check or the OpenAPI document, which are not tools."""
        targets = (self._options.health, self._options.openapi)
        paths = [target.partition("?")[0] for target in targets if target]
        return method in ("GET", "HEAD") and path in paths

    def _envelope_of(self, tool: str) -> str:
        """Return the platform that wraps the tool's calls, or an empty string. Only a tool with a route has one."""
        envelope = self._written_options.envelope
        if not envelope or not self._runtime.tools.get(tool):
            return ""
        if isinstance(envelope, dict):
            return envelope.get(tool, "")
        return envelope

    def _enveloped_calls(self, request: Request) -> list[ToolCall]:
        for tool, operation in self._operations.items():
            envelope = self._envelope_of(tool)
            if envelope and operation.match(request) is not None:
                calls = unwrap_calls(envelope, content(request))
                if calls:
                    return calls
        return []

    def _request_for_call(self, tool: str, args: dict[str, Any]) -> Request:
        envelope = self._envelope_of(tool)
        if not envelope:
            return request_for(self._operations[tool], args, self._options.headers)
        route = Operation.of(self._runtime.tools[tool] or "")
        route_args = {parameter.name: args.get(parameter.name) for parameter in route.parameters}
        takes_message = replace(route, base=self._operations[tool].base, body={"type": "string"}, media_type=JSON)
        message = wrap_call(envelope, tool, args)
        return request_for(takes_message, {**route_args, "body": message}, self._options.headers)

    def _operation_of(self, request: Request) -> Operation:
        """Return the operation that a request is for. One that nobody has described is named after its path."""
        calls = self._enveloped_calls(request)
        if calls:
            tool = calls[0].tool
            return self._operations.get(tool) or Operation(tool, request.method, "")

        plain = [operation for tool, operation in self._operations.items() if not self._envelope_of(tool)]
        found = find_operation(plain, request)
        if found is None:
            return Operation(name_for(request.method, request.path), request.method, "")
        if found.name not in self._runtime.tools and not found.documented:
            # A canned answer for one value of an argument is no tool of its own.
            in_contract = [operation for operation in plain if operation.name in self._runtime.tools]
            return find_operation(in_contract, request) or found
        return found

    def _observe(self, request: Request) -> Watch | None:
        """Begin to record the calls in a request from the sandbox, and apply any faults to them."""
        self.start()
        recorder = self._runtime.recorder
        operation = self._operation_of(request)
        if self._is_upkeep(request.method, request.path) and not self._runtime.tools.get(operation.name):
            watch = Watch()
            watch.answer = self._answer(request)
            return watch

        calls = self._enveloped_calls(request) or [ToolCall(operation.name, arguments_of(operation, request))]
        begun: list[tuple[ToolCall, Ticket]] = []
        for call in calls:
            ticket = recorder.before(call.tool, call.args)
            if ticket is None:  # the agent is over its limit of calls
                return None
            begun.append((call, ticket))

        watch = Recording(recorder, begun, self._dropped)
        effects = [(call, ticket.effect) for call, ticket in begun if ticket.effect]
        if all(effect.runs for _, effect in effects):  # a stand-in notes each request that reaches it
            watch.answer = self._answer(request)
        for call, effect in effects:
            body = wrap_false_result(calls, call, effect.result)
            apply_effect(watch, replace(effect, result=body), operation.success)
        return watch

    def tools(self) -> Mapping[str, Mapping[str, Any] | str]:
        tools: dict[str, Mapping[str, Any] | str] = {}
        for name, operation in self._operations.items():
            # What the document says of a route with an envelope is about the message, and not about the arguments.
            tools[name] = {} if self._envelope_of(name) else schema_of(operation)
        tools.update(self._runtime.schemas)
        for name in self._runtime.tools:
            if name not in self._operations:
                tools[name] = (
                    f"the world {self._world} has no operation {name}. {suggest(name, self._operations)}\n"
                    "Give the tool its route, as in:  http: GET /path"
                )
        return tools

    def call(self, tool: str, args: dict[str, Any]) -> Ending:
        self.start()
        if tool not in self._operations:
            return Ending("refused", detail=f"there is no tool {tool}. {suggest(tool, self._operations)}")
        try:
            response = self._send(self._request_for_call(tool, args))
            return unwrap_ending(self._envelope_of(tool), CALL_ID, ending_of(response))
        except ValueError as error:
            return Ending("refused", detail=str(error))
        except TimeoutError:
            return Ending("timeout", detail=f"{tool} ran for more than {self._runtime.tool_time:g}s (limits.tool_time)")
        except OSError:
            return self._dropped("the service dropped the connection")

    def freeze(self, folder: Path) -> None:
        self.start()
        operations = [asdict(operation) for operation in self._known_operations or ()]
        (folder / _OPERATIONS_FILE).write_text(json.dumps(operations))
