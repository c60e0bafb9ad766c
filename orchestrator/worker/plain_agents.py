"""Runs a function of the message, or an object of the repo's own with such a method. It keeps its own history."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from typing import Any, Callable

from . import entries, injection, replies
from .signatures import parameter_names, takes_any_keyword

Turn = Callable[[str, "dict[str, Any]"], Any]
"""A function that takes the user's message and the agent's `args`, and returns the reply."""

_METHODS = ("chat", "run", "invoke", "achat", "arun", "ainvoke", "ask", "respond", "process_message", "handle_message")


def start(agent: Any, spec: dict[str, Any]) -> Turn:
    function = _function_of(agent)
    parameters = parameter_names(function)
    declared = _declared_message_parameter(parameters, spec)
    others = parameters[1:]
    if declared:
        others = [name for name in parameters if name != declared]
    injected = injection.supply(spec["inject"], others, rest=takes_any_keyword(function))

    def message_parameter(args: dict[str, Any]) -> str | None:
        """Return the parameter that takes the message by keyword, or None to give it first by position."""
        if declared:
            return declared
        if parameters and parameters[0] in args:  # as in answer(user_id, message)
            for name in others:
                if name not in args and name not in injected:
                    return name
        return None

    def turn(message: str, args: dict[str, Any]) -> Any:
        keyword = message_parameter(args)
        if keyword:
            answer = function(**{**injected, **args, keyword: message})
        else:
            answer = function(message, **{**injected, **args})
        if inspect.isawaitable(answer):
            answer = entries.wait(answer)
        return _reply(answer, spec["reply"])

    return turn


def _function_of(agent: Any) -> Any:
    if callable(agent):
        return agent
    for name in _METHODS:
        method = getattr(agent, name, None)
        if callable(method):
            return method
    raise entries.Unreachable(
        f"it is a {type(agent).__name__}: no function, no framework's agent, and with none of {', '.join(_METHODS)}"
    )


def _declared_message_parameter(parameters: list[str], spec: dict[str, Any]) -> str | None:
    """Return the contract's `message`. A method that is named through its class takes the message after `self`."""
    declared: str | None = spec["message"]
    if parameters[:1] != ["self"] or not spec["entry"]:
        return declared
    if "self" not in spec["inject"]:
        owner = spec["entry"].rpartition(".")[0]
        raise entries.Unreachable(f'it is a method, and needs an object. Add:  inject: {{self: "{owner}"}}')
    if not declared and len(parameters) > 1:
        return parameters[1]
    return declared


def _reply(answer: Any, path: str | None) -> Any:
    if inspect.isasyncgen(answer) or isinstance(answer, Iterator):
        pieces = list(entries.finish(answer))
        if path:
            pieces = [replies.at(piece, path) for piece in pieces]
        return replies.joined(replies.words(piece) for piece in pieces)
    if path:
        return {"reply": replies.chosen(answer, path)}
    if _is_in_orchs_form(answer) or isinstance(answer, (list, tuple)):
        return answer
    return replies.chosen(answer, None)


def _is_in_orchs_form(answer: Any) -> bool:
    return isinstance(answer, Mapping) and bool(answer.get("error") or answer.keys() & {"reply", "claim"})
