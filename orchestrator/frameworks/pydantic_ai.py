"""pydantic-ai."""

from pathlib import Path

from orchestrator.plugin import Framework

_HERE = Path(__file__).parent


class PydanticAI(Framework):
    id = "pydantic-ai"
    packages = ("pydantic_ai",)
    inside = (_HERE / "inside_reflection.py", _HERE / "inside_pydantic_ai.py")
    converts_arguments = True
    tool_makers = ("Tool", "Tool.from_schema")
    holders = ("FunctionToolset", "CombinedToolset", "WrapperToolset")
    agents = ("Agent", "Agent.from_file", "Agent.from_spec")
    registrars = ("tool", "tool_plain", "add_function", "add_tool")
    contexts = ("RunContext",)
    context_argument = "deps"
