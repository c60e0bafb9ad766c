"""The built-in agent frameworks. They register as anyone's would.

Each is a pair of modules: `NAME.py` has its `Framework`, and `inside_NAME.py` has the adapter that runs in the sandbox.
"""

from orchestrator.plugin import Framework, hookimpl

from .adk import GoogleAdk
from .crewai import CrewAI
from .detectors import Agno, AutoGen, LlamaIndex, ModelSdks, SemanticKernel, Strands
from .langchain import LangChain
from .livekit import LiveKit
from .mcp import Mcp
from .openai_agents import OpenAIAgents
from .pydantic_ai import PydanticAI
from .smolagents import Smolagents


@hookimpl
def orch_frameworks() -> list[type[Framework]]:
    """Return the frameworks in order of precedence: of two that claim a name or an object, the earlier one has it."""
    return [
        LangChain,
        OpenAIAgents,
        PydanticAI,
        Mcp,
        GoogleAdk,
        CrewAI,
        Smolagents,
        LiveKit,
        LlamaIndex,
        Agno,
        AutoGen,
        SemanticKernel,
        Strands,
        ModelSdks,
    ]
