"""LangChain and LangGraph."""

from pathlib import Path

from orchestrator.plugin import Framework

_HERE = Path(__file__).parent


class LangChain(Framework):
    id = "langchain"
    packages = ("langchain", "langchain_core", "langchain_community", "langchain_classic", "langgraph", "deepagents")
    inside = (_HERE / "inside_reflection.py", _HERE / "inside_langchain_agents.py", _HERE / "inside_langchain.py")
    converts_arguments = True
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
