"""CrewAI."""

from pathlib import Path

from orchestrator.plugin import Framework

_HERE = Path(__file__).parent


class CrewAI(Framework):
    id = "crewai"
    packages = ("crewai", "crewai_tools")
    inside = (_HERE / "inside_reflection.py", _HERE / "inside_crewai.py")
    tool_makers = ("tool",)
    tool_classes = {"BaseTool": "_run"}
    agents = ("Agent", "Crew")
    keys = {"crewai": "OPENAI_API_KEY"}
