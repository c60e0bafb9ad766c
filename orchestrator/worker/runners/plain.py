"""A function of the message, or an object of the repo's own with such a method. It keeps its own history."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from .. import context, entries, replies
from . import Turn

_METHODS = ("chat", "run", "invoke", "achat", "arun", "ainvoke", "ask", "respond", "process_message", "handle_message")


def load(agent: Any, spec: dict[str, Any]) -> Turn:
    function = next(filter(callable, (agent, *(getattr(agent, name, None) for name in _METHODS))), None)
    if function is None:
        raise entries.Unreachable(
            f"it is a {type(agent).__name__}: no function, no framework's agent, and with none of {', '.join(_METHODS)}"
        )
    every = context.parameter_names(function)
    named = spec["message"]
    if every[:1] == ["self"] and spec["entry"]:  # a method that is named through its class
        if "self" not in spec["inject"]:
            owner = spec["entry"].rpartition(".")[0]
            raise entries.Unreachable(f'it is a method, and needs an object. Add:  inject: {{self: "{owner}"}}')
        named = named or next(iter(every[1:]), None)
    names = [name for name in every if name != named] if named else every[1:]
    injected = context.supply(spec["inject"], names, rest=context.takes_any(function))

    def turn(message: str, args: dict[str, Any]) -> Any:
        taker = named
        if not taker and every and every[0] in args:  # as in answer(user_id, message)
            taker = next((name for name in names if name not in args and name not in injected), None)
        if taker:
            answer = function(**{**injected, **args, taker: message})
        else:
            answer = function(message, **{**injected, **args})
        return _reply(entries.wait(answer) if inspect.isawaitable(answer) else answer, spec["reply"])

    return turn


def _reply(answer: Any, path: str | None) -> Any:
    if inspect.isasyncgen(answer) or isinstance(answer, Iterator):
        pieces = [replies.at(one, path) if path else one for one in entries.finish(answer)]
        return replies.joined(map(replies.words, pieces))
    if path:
        return {"reply": replies.chosen(answer, path)}
    is_ours = isinstance(answer, Mapping) and (answer.get("error") or answer.keys() & {"reply", "claim"})
    return answer if is_ours or isinstance(answer, (list, tuple)) else replies.chosen(answer, None)
