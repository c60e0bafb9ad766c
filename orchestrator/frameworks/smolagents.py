"""smolagents."""

from pathlib import Path

from orchestrator.plugin import Framework

_HERE = Path(__file__).parent


class Smolagents(Framework):
    id = "smolagents"
    packages = ("smolagents",)
    inside = (_HERE / "inside_reflection.py", _HERE / "inside_smolagents.py")
    tool_makers = ("tool",)
    tool_classes = {"Tool": "forward"}
    agents = ("CodeAgent", "ToolCallingAgent")
    takers = {"CodeAgent": 0, "ToolCallingAgent": 0}
