"""CrewAI's tools: subclasses of its BaseTool, and what its decorator makes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .adapted import Adapted, attributes, descends, model_schema, refusing

PACKAGES = ("crewai",)


def is_tool(kind: type) -> bool:
    return descends(kind, "crewai", "BaseTool", "CrewStructuredTool")


def parts(holder: Any) -> list[Any]:
    return attributes(holder, "crewai", "tools", "agents", "tasks")


def adapt(tool: Any) -> Adapted:
    body = getattr(tool, "func", None) or tool._run

    def call(args: dict[str, Any], _: Mapping[str, Any]) -> Any:
        # A crew reaches every tool in this form. Its `invoke` would run an async body on a loop of its own.
        structured = tool.to_structured_tool() if hasattr(tool, "to_structured_tool") else tool
        with refusing("ValueError"):
            valid = structured._parse_args(args)
        return body(**valid)

    return Adapted(tool.name, body, model_schema(tool.args_schema), (), call)
