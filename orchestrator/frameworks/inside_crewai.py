"""Calls CrewAI's tools, and runs a `Crew`, a `Flow` or an `Agent`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from orchestrator.inside import AdaptedTool, Adapter, AgentOptions, Entrance, finish

from .inside_reflection import Turn, attributes, comes_from, descends, loaded, model_schema, refusing


class CrewAIAdapter(Adapter):
    def is_tool(self, kind: type) -> bool:
        return descends(kind, "crewai", "BaseTool", "CrewStructuredTool")

    def parts(self, holder: Any) -> list[Any]:
        return attributes(holder, "crewai", "tools", "agents", "tasks")

    def adapt(self, tool: Any) -> AdaptedTool:
        body = getattr(tool, "func", None) or tool._run

        def call(args: dict[str, Any], _: Mapping[str, Any]) -> Any:
            # A crew reaches every tool in its structured form, whose `invoke` would run an async body on another loop.
            structured = tool
            if hasattr(tool, "to_structured_tool"):
                structured = tool.to_structured_tool()
            with refusing("ValueError"):
                valid = structured._parse_args(args)
            return body(**valid)

        return AdaptedTool(tool.name, body, call, model_schema(tool.args_schema))

    def entrances(self) -> list[Entrance]:
        def read(tool: Any, arguments: Any) -> tuple[str, Any, Any]:
            original = getattr(tool, "_original_tool", None) or tool
            return tool.name, arguments, getattr(original, "func", None) or original._run

        return [
            Entrance(loaded("CrewStructuredTool", "crewai.tools.structured_tool"), "_parse_args", read, ["ValueError"]),
            Entrance(loaded("BaseTool", "crewai.tools.base_tool"), "_validate_kwargs", read, ["ValueError"]),
        ]

    def is_agent(self, kind: type) -> bool:
        return comes_from(kind, "crewai.")

    def start(self, agent: Any, options: AgentOptions) -> Turn:
        """Only an `Agent` takes a history. A crew or a flow starts afresh each turn."""
        inputs = []
        if hasattr(agent, "fetch_inputs"):
            inputs = sorted(agent.fetch_inputs())
        injected = options.inject(inputs)
        history: list[dict[str, str]] = []

        def turn(message: str, args: dict[str, Any]) -> Any:
            given = {**injected, **args}
            history.append({"role": "user", "content": message})
            if hasattr(agent, "backstory"):
                result = finish(agent.kickoff([dict(entry) for entry in history], **given))
            else:
                key = options.message_input([name for name in inputs if name not in given])
                result = finish(agent.kickoff(inputs={**given, key: message}))
            if not options.reply:
                result = getattr(result, "raw", result)
            reply = options.reply_in(result)
            history.append({"role": "assistant", "content": str(reply)})
            return reply

        return turn


adapter = CrewAIAdapter()
