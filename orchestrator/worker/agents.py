"""Loads the agent: a framework's agent object, a function of the message, or an object with such a method."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import entries, failures, framework_tools, frameworks, injection, plain_agents, replies
from .api import AdaptedTool
from .frameworks import Framework
from .payloads import supply_with_payloads, watching_missed_fields
from .plain_agents import Turn

_USUAL_INPUTS = ("messages", "input", "message", "question", "query", "user_input", "user_message")
_MODEL_CLIENTS = ("openai", "anthropic", "groq", "litellm", "pydantic_ai", "google")
_PROVIDER_STATUSES = (401, 403, 408, 429, *range(500, 600))


def load(spec: dict[str, Any]) -> Turn:
    """Return the function that plays a turn of the agent that the contract describes."""
    agent = _agent_object(spec)
    for framework in frameworks.in_use():
        if framework.ask(framework.adapter.is_agent, type(agent)):
            return _start(framework, agent, spec)
    if not inspect.isroutine(agent):  # a function of the message drives its framework by itself
        frameworks.raise_fault_behind(agent)
    return plain_agents.start(agent, spec)


def _agent_object(spec: dict[str, Any]) -> Any:
    source = spec["from"] or spec["entry"]
    if spec["entry"]:
        found = entries.find(source)
        if found is not None and not inspect.isclass(found):
            return found
    return injection.made_by(source, spec["inject"])


def _start(framework: Framework, agent: Any, spec: dict[str, Any]) -> Turn:
    with framework.naming_faults():
        play = framework.adapter.start(agent, _Options(agent, spec))
    if not callable(play):
        raise entries.Unreachable(framework.describe(TypeError("`start` must return a function that plays a turn")))

    def turn(message: str, args: dict[str, Any]) -> dict[str, Any]:
        # A framework's object cannot say `{error}` for itself, and a structured output must not be taken for that.
        try:
            with watching_missed_fields(entries.Unreachable), framework.naming_faults():
                reply = play(message, args)
                if inspect.isawaitable(reply):
                    reply = entries.wait(reply)
                return {"reply": reply}
        except Exception as error:
            if _is_provider_error(error, framework) or _is_provider_error(error.__cause__, framework):
                return {"error": failures.describe(error)["text"]}
            raise

    return turn


def _is_provider_error(error: BaseException | None, framework: Framework) -> bool:
    """Return whether the model's provider could not be reached or would not serve, which is not the agent's fault."""
    clients = tuple(f"{package}." for package in (*_MODEL_CLIENTS, *framework.packages))
    if not f"{type(error).__module__}.".startswith(clients):
        return False
    if type(error).__name__ in ("APIConnectionError", "APITimeoutError"):
        return True
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return status in _PROVIDER_STATUSES


class _Options:
    """Implements `api.AgentOptions`, which documents each member."""

    def __init__(self, agent: Any, spec: dict[str, Any]) -> None:
        self.message: str | None = spec["message"]
        self.reply: str | None = spec["reply"]
        self._agent = agent
        self._inject = spec["inject"]

    def inject(self, names: Iterable[str], payloads: Mapping[str, Any] | None = None) -> dict[str, Any]:
        return supply_with_payloads(self._inject, names, payloads or {})

    def message_input(self, inputs: Sequence[str]) -> str:
        if self.message:
            return self.message
        for name in _USUAL_INPUTS:
            if name in inputs:
                return name
        if len(inputs) > 1:
            raise entries.Unreachable(f"it takes {', '.join(inputs)}. Say which is the message:  message: NAME")
        return inputs[0] if inputs else "input"

    def reply_in(self, answer: Any) -> Any:
        return replies.chosen(answer, self.reply)

    def tools(self) -> list[AdaptedTool]:
        adapted = [framework_tools.adapt(tool) for tool in framework_tools.held_by(self._agent)]
        return [tool for tool in adapted if tool]

    def is_world(self, value: Any) -> bool:
        return any(value is state for state in injection.worlds.values())
