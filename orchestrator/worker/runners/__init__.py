"""Agents: a function of the message, an object with such a method, or a framework's agent object.

A framework is known by the classes that its agent descends from, so none is imported unless the repo has done so.
"""

from __future__ import annotations

import functools
import importlib
import inspect
from typing import Any, Callable

from .. import context, entries, failures
from ..adapters import payloads

Turn = Callable[[str, "dict[str, Any]"], Any]
"""Given the message and the agent's `args`, gives the reply."""

_RUNNERS = {
    "langgraph.": "langgraph",
    "langchain_core.runnables.": "langchain",
    "agents.agent.Agent": "openai_agents",
    "pydantic_ai.agent.": "pydantic_ai",
    "google.adk.": "adk",
    "crewai.": "crewai",
    "smolagents.": "smolagents",
}
_PROVIDERS = ("openai", "anthropic", "groq", "litellm", "pydantic_ai", "google")
_PROVIDERS_OWN = (401, 403, 408, 429, *range(500, 600))


def load(spec: dict[str, Any]) -> Turn:
    inject, source = spec["inject"], spec["from"] or spec["entry"]
    agent = entries.find(source) if spec["entry"] else None
    if agent is None or inspect.isclass(agent):
        agent = context.made_by(source, inject)
    classes = [f"{one.__module__}.{one.__name__}" for one in type(agent).__mro__]
    name = next((name for prefix, name in _RUNNERS.items() if any(one.startswith(prefix) for one in classes)), "plain")
    turn: Turn = importlib.import_module(f".{name}", __name__).load(agent, spec)
    return turn if name == "plain" else functools.partial(_framework_turn, turn)


def _framework_turn(turn: Turn, message: str, args: dict[str, Any]) -> dict[str, Any]:
    """A framework's object cannot say `{error}` for itself, and a structured output must not be taken for that."""
    try:
        with payloads.watched(entries.Unreachable):
            return {"reply": turn(message, args)}
    except Exception as error:
        if not any(map(_is_providers, (error, error.__cause__))):
            raise
        return {"error": failures.describe(error)["text"]}


def _is_providers(error: BaseException | None) -> bool:
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    unreached = type(error).__name__ in ("APIConnectionError", "APITimeoutError")
    return type(error).__module__.partition(".")[0] in _PROVIDERS and (unreached or status in _PROVIDERS_OWN)


def options_for(spec: dict[str, Any], names: list[str], carrier: str, kind: Any) -> dict[str, Any]:
    """What `inject` has for these options of a run, of which `carrier` takes the object for the tools' context."""
    payload = payloads.supply(spec["inject"], carrier, kind)
    return {**context.supply(spec["inject"], [name for name in names if name != carrier]), **payload}


def message_field(spec: dict[str, Any], inputs: list[str]) -> str:
    """Which of an agent's named inputs takes the message."""
    usual = ("messages", "input", "message", "question", "query", "user_input", "user_message")
    chosen = spec["message"] or next((name for name in usual if name in inputs), None)
    if not chosen and len(inputs) > 1:
        raise entries.Unreachable(f"it takes {', '.join(inputs)}. Say which is the message:  message: NAME")
    return str(chosen or next(iter(inputs), "input"))
