"""The providers' protocols."""

from .anthropic import Messages
from .base import Answer, Dialect, Event, Json, Prompt, ToolCall
from .chat import ChatCompletions
from .responses import Responses

__all__ = ["Answer", "ChatCompletions", "Dialect", "Event", "Json", "Messages", "Prompt", "ToolCall", "dialect_of"]

_ALL = ChatCompletions(), Responses(), Messages()


def dialect_of(path: str) -> Dialect | None:
    return next((one for one in _ALL if path.partition("?")[0].rstrip("/").endswith(one.path)), None)
