"""LiveKit Agents."""

from pathlib import Path

from orchestrator.plugin import Framework

_HERE = Path(__file__).parent


class LiveKit(Framework):
    id = "livekit"
    packages = ("livekit",)
    inside = (_HERE / "inside_reflection.py", _HERE / "inside_livekit.py")
    tool_makers = ("ai_callable", "function_tool")
    holders = ("FunctionContext",)
    registrars = ("ai_callable",)
    contexts = ("RunContext",)
