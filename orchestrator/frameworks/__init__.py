"""The built-in detectors of agent frameworks. They register as anyone's would."""

from orchestrator.plugin import Framework, hookimpl


class LangChain(Framework):
    id = "langchain"
    packages = ("langchain", "langchain_core", "langchain_community", "langchain_classic", "langgraph", "deepagents")
    tool_makers = ("tool", "Tool", "StructuredTool", "from_function")
    tool_classes = {"BaseTool": "_run", "StructuredTool": "_run"}
    agents = ("create_react_agent", "create_agent", "create_deep_agent", "AgentExecutor", "initialize_agent", "compile")
    takers = {
        "bind_tools": 0,
        "ToolNode": 0,
        "ToolExecutor": 0,
        "initialize_agent": 0,
        "create_agent": 1,
        "create_react_agent": 1,
        "create_tool_calling_agent": 1,
        "create_openai_tools_agent": 1,
        "create_openai_functions_agent": 1,
        "create_structured_chat_agent": 1,
    }
    contexts = ("RunnableConfig", "ToolRuntime", "InjectedState", "InjectedStore", "InjectedToolCallId")
    context_argument = "context"
    keys = {
        "langchain_openai": "OPENAI_API_KEY",
        "langchain_anthropic": "ANTHROPIC_API_KEY",
        "langchain_google_genai": "GOOGLE_API_KEY",
        "langchain_groq": "GROQ_API_KEY",
        "langchain_mistralai": "MISTRAL_API_KEY",
    }


class OpenAIAgents(Framework):
    id = "openai-agents"
    packages = ("agents",)
    tool_makers = ("function_tool", "FunctionTool")
    agents = ("Agent", "RealtimeAgent")
    contexts = ("RunContextWrapper", "ToolContext")
    context_argument = "context"
    keys = {"agents": "OPENAI_API_KEY"}


class PydanticAI(Framework):
    id = "pydantic-ai"
    packages = ("pydantic_ai",)
    tool_makers = ("Tool", "Tool.from_schema")
    holders = ("FunctionToolset", "CombinedToolset", "WrapperToolset")
    agents = ("Agent", "Agent.from_file", "Agent.from_spec")
    registrars = ("tool", "tool_plain", "add_function", "add_tool")
    contexts = ("RunContext",)
    context_argument = "deps"


class Mcp(Framework):
    id = "mcp"
    packages = ("mcp", "fastmcp")
    servers = ("FastMCP", "MCPServer", "Server")
    registrars = ("tool", "add_tool")
    contexts = ("Context",)


class GoogleAdk(Framework):
    id = "google-adk"
    packages = ("google.adk",)
    tool_makers = ("FunctionTool", "LongRunningFunctionTool")
    tool_classes = {"BaseTool": "run_async"}
    agents = ("Agent", "LlmAgent", "SequentialAgent", "LoopAgent", "ParallelAgent")
    contexts = ("ToolContext",)
    keys = {"google.adk": "GOOGLE_API_KEY"}


class CrewAI(Framework):
    id = "crewai"
    packages = ("crewai", "crewai_tools")
    tool_makers = ("tool",)
    tool_classes = {"BaseTool": "_run"}
    agents = ("Agent", "Crew")
    keys = {"crewai": "OPENAI_API_KEY"}


class Smolagents(Framework):
    id = "smolagents"
    packages = ("smolagents",)
    tool_makers = ("tool",)
    tool_classes = {"Tool": "forward"}
    agents = ("CodeAgent", "ToolCallingAgent")
    takers = {"CodeAgent": 0, "ToolCallingAgent": 0}


class LiveKit(Framework):
    id = "livekit"
    packages = ("livekit",)
    tool_makers = ("ai_callable", "function_tool")
    holders = ("FunctionContext",)
    registrars = ("ai_callable",)
    contexts = ("RunContext",)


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


@hookimpl
def orch_frameworks() -> list[type[Framework]]:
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
