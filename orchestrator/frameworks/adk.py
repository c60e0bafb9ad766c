"""Google's Agent Development Kit."""

from pathlib import Path

from orchestrator.plugin import Framework

_HERE = Path(__file__).parent


class GoogleAdk(Framework):
    id = "google-adk"
    packages = ("google.adk",)
    inside = (_HERE / "inside_reflection.py", _HERE / "inside_adk.py")
    tool_makers = ("FunctionTool", "LongRunningFunctionTool")
    tool_classes = {"BaseTool": "run_async"}
    agents = ("Agent", "LlmAgent", "SequentialAgent", "LoopAgent", "ParallelAgent")
    contexts = ("ToolContext",)
    keys = {"google.adk": "GOOGLE_API_KEY"}
