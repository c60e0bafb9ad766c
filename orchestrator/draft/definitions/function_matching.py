"""Match a tool of a definition with the Python function of the repo that implements it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from orchestrator.discover.findings import FoundTool
from orchestrator.discover.flow.scopes import Scope
from orchestrator.discover.flow.source import Where, is_sideline
from orchestrator.discover.tools.schemas import SchemaTools

from .exports import DefinedTool
from .handlers import Handlers
from .match import Match, loose_name
from .signature_reader import SignatureReader
from .signatures import Signature, differences


class FunctionMatcher:
    def __init__(self, functions: Sequence[FoundTool], handlers: Handlers, schema_tools: SchemaTools) -> None:
        """`functions` are those that discovery takes for tools."""
        self._functions = functions
        self._flow = handlers.flow
        self._handlers = handlers
        self._schema_tools = schema_tools
        self._signatures = SignatureReader(handlers)

    def find(self, tool: DefinedTool, entry: Any) -> FoundTool | None:
        """Return the function that the contract's `entry` names, or else one with the tool's name."""
        if isinstance(entry, str):
            function = self._at_entry(tool, entry)
            if function:
                return function
        named_alike = [function for function in self._functions if loose_name(function.name) == loose_name(tool.name)]
        if named_alike:
            return min(named_alike, key=lambda function: function.name != tool.name)
        return self._anywhere_in_repo(tool)

    def match(self, tool: DefinedTool, function: FoundTool) -> Match:
        """Compare a tool with the function that implements it."""
        call_differences = []
        if function.name != tool.name:
            call_differences.append(f"the repo calls it {function.name}")
            # Only a plain function can go into the contract under another name. The others are looked up by theirs.
            if not (function.dispatched or function.owner or function.server or function.wrapper):
                function = replace(function, name=tool.name, schema_in=None)
        argument_differences = list(differences(tool.schema, self._signature(function), str(function.where.file)))
        return Match(function, call_differences, argument_differences)

    def _signature(self, function: FoundTool) -> Signature:
        body = function.body
        assert body
        if function.dispatched:
            code = self._handlers.branches(body).get(function.name)
            return self._signatures.of_code(code) if code else Signature()
        injected = []
        if function.schema_in:  # the app supplies what the repo's own schema does not declare
            injected = [parameter.arg for parameter, _ in body.given if parameter.arg not in (function.declared or ())]
        return self._signatures.of_function(body, injected)

    def _at_entry(self, tool: DefinedTool, entry: str) -> FoundTool | None:
        for scope in self._flow.scopes:
            if not _is_function_at(scope, entry):
                continue
            for function in self._functions:
                if function.body is scope:
                    return function
            return FoundTool(tool.name, scope.at(scope.node), scope)
        return None

    def _anywhere_in_repo(self, tool: DefinedTool) -> FoundTool | None:
        """Look for a function that discovery did not take for a tool, by the tool's name or that in snake case."""
        modules = list(self._flow.module_scopes.values())
        if not modules:
            return None
        start = modules[0]  # any will do, as the search goes on through the whole repo
        snake_case = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|-", "_", tool.name).lower()
        for name in (tool.name, snake_case):
            function = self._schema_tools.implemented(name, Where(str(start.module.path), 1), start)
            if not function.body or is_sideline(function.body.module.path):
                continue
            if name == tool.name or not function.dispatched:  # a dispatcher needs the exact name
                return replace(function, name=tool.name, declared=tuple(tool.schema["properties"]))
        return None


def _is_function_at(scope: Scope, entry: str) -> bool:
    module, _, name = entry.partition(":")
    dotted_path = ".".join(scope.module.path.with_suffix("").parts).removesuffix(".__init__")
    is_function = hasattr(scope.node, "args")
    return is_function and scope.name == name and f".{dotted_path}".endswith(f".{module}")
