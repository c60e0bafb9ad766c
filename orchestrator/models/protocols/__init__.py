"""The built-in model protocols. They register as any plugin's do."""

from orchestrator.plugin import ModelProtocol, hookimpl

from .anthropic import AnthropicMessages
from .openai_chat import AzureOpenAI, OpenAIChat
from .openai_responses import OpenAIResponses


@hookimpl
def orch_model_protocols() -> list[type[ModelProtocol]]:
    return [OpenAIChat, OpenAIResponses, AnthropicMessages, AzureOpenAI]
