"""smolagents' tools: subclasses of its Tool, and what its decorator makes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .adapted import Adapted, Invalid, attributes, descends, loaded, refusing

PACKAGES = ("smolagents",)
_JSON_TYPES = ("string", "boolean", "integer", "number", "array", "object", "null")


def is_tool(kind: type) -> bool:
    return descends(kind, "smolagents", "Tool")


def parts(holder: Any) -> list[Any]:
    return attributes(holder, "smolagents", "tools", "managed_agents")


def _property(declared: dict[str, Any]) -> dict[str, Any]:
    """It also has types of its own, such as `any` and `image`."""
    is_json = isinstance(declared["type"], list) or declared["type"] in _JSON_TYPES
    return {key: value for key, value in declared.items() if key != "nullable" and (is_json or key != "type")}


def adapt(tool: Any) -> Adapted:
    schema = {
        "type": "object",
        "properties": {name: _property(declared) for name, declared in tool.inputs.items()},
        "required": [name for name, declared in tool.inputs.items() if not declared.get("nullable")],
    }

    def call(args: dict[str, Any], _: Mapping[str, Any]) -> Any:
        validate = loaded("validate_tool_arguments", "smolagents.tools")
        with refusing("ValueError", "TypeError"):
            complaint = validate and validate(tool, args)  # returned in some versions, raised in others
        if complaint:
            raise Invalid(complaint)
        with refusing("TypeError"):
            return tool(**args)

    return Adapted(tool.name, tool.forward, schema, (), call)
