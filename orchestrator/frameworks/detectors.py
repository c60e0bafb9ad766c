"""Frameworks that orch only detects. It calls their tools and agents as it would any function or object."""

from orchestrator.plugin import Framework


class LlamaIndex(Framework):
    id = "llama-index"
    packages = ("llama_index",)
    tool_makers = ("FunctionTool.from_defaults",)
    takers = {"from_tools": 0}


class Agno(Framework):
    id = "agno"
    packages = ("agno", "phi")
    holders = ("Toolkit",)
    agents = ("Agent", "Team")
    registrars = ("register",)


class AutoGen(Framework):
    id = "autogen"
    packages = ("autogen", "autogen_core", "autogen_agentchat")
    tool_makers = ("FunctionTool",)
    holders = ("AssistantAgent", "ConversableAgent")
    registrars = ("register_for_llm",)
    takers = {"register_function": 0}


class SemanticKernel(Framework):
    id = "semantic-kernel"
    packages = ("semantic_kernel",)
    tool_makers = ("kernel_function",)
    takers = {"add_plugin": 0}


class Strands(Framework):
    id = "strands"
    packages = ("strands",)
    tool_makers = ("tool",)
    agents = ("Agent",)


class ModelSdks(Framework):
    """Raw schemas need no detector: they are found by their shape."""

    id = "sdks"
    packages = ("openai", "anthropic", "swarm")
    tool_makers = ("beta_tool", "beta_async_tool")
    keys = {"openai": "OPENAI_API_KEY", "swarm": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
