"""Calls the tools of smolagents, and runs its agents."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from orchestrator.inside import AdaptedTool, Adapter, AgentOptions, Entrance, Invalid

from .inside_reflection import Turn, attributes, comes_from, descends, loaded, named_parameters, refusing

_JSON_TYPES = ("string", "boolean", "integer", "number", "array", "object", "null")


class SmolagentsAdapter(Adapter):
    def is_tool(self, kind: type) -> bool:
        return descends(kind, "smolagents", "Tool")

    def parts(self, holder: Any) -> list[Any]:
        return attributes(holder, "smolagents", "tools", "managed_agents")

    def adapt(self, tool: Any) -> AdaptedTool:
        def call(args: dict[str, Any], _: Mapping[str, Any]) -> Any:
            _validate(tool, args)
            with refusing("TypeError"):
                return tool(**args)

        schema = {
            "type": "object",
            "properties": {name: _property(declared) for name, declared in tool.inputs.items()},
            "required": [name for name, declared in tool.inputs.items() if not declared.get("nullable")],
        }
        return AdaptedTool(tool.name, tool.forward, call, schema)

    def entrances(self) -> list[Entrance]:
        def read(tool: Any, arguments: Any) -> tuple[str, Any, Any]:
            return tool.name, arguments, tool.forward

        agents = sys.modules.get("smolagents.agents")
        return [Entrance(agents, "validate_tool_arguments", read, ["ValueError", "TypeError"])]

    def is_agent(self, kind: type) -> bool:
        return comes_from(kind, "smolagents.")

    def start(self, agent: Any, options: AgentOptions) -> Turn:
        """The agent's memory is kept from the first turn on."""
        injected = options.inject(list(named_parameters(agent.run))[1:])

        def turn(message: str, args: dict[str, Any]) -> Any:
            answer = agent.run(message, **{**injected, **args, "reset": False})
            return options.reply_in(answer)

        return turn


def _validate(tool: Any, args: dict[str, Any]) -> None:
    validate = loaded("validate_tool_arguments", "smolagents.tools")
    if validate is None:
        return
    with refusing("ValueError", "TypeError"):
        complaint = validate(tool, args)  # some versions return it, and others raise it
    if complaint:
        raise Invalid(complaint)


def _property(declared: dict[str, Any]) -> dict[str, Any]:
    """Return an input's JSON Schema. smolagents also has types of its own, such as `any` and `image`."""
    schema = dict(declared)
    schema.pop("nullable", None)
    if not isinstance(declared["type"], list) and declared["type"] not in _JSON_TYPES:
        del schema["type"]
    return schema


adapter = SmolagentsAdapter()
