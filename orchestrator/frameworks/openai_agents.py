"""The OpenAI Agents SDK."""

from pathlib import Path

from orchestrator.plugin import Framework

_HERE = Path(__file__).parent


class OpenAIAgents(Framework):
    id = "openai-agents"
    packages = ("agents",)
    inside = (_HERE / "inside_reflection.py", _HERE / "inside_openai_agents.py")
    loaded_with = ("agents.tool",)
    converts_arguments = True
    tool_makers = ("function_tool", "FunctionTool")
    agents = ("Agent", "RealtimeAgent")
    contexts = ("RunContextWrapper", "ToolContext")
    context_argument = "context"
    keys = {"agents": "OPENAI_API_KEY"}
