"""Finds a tool's own function behind its decorators, partials and bound methods. That function is the one to tap."""

from __future__ import annotations

import functools
import inspect
import types
from dataclasses import dataclass
from typing import Any

from . import entries, failures
from .values import captured

_MOST_LAYERS = 50
_DEEPEST_CLOSURE = 10


@dataclass(frozen=True)
class Body:
    """A tool's function, with the arguments that a method or a partial binds in advance."""

    function: types.FunctionType
    leading: list[Any]
    keywords: dict[str, Any]

    def bound(self) -> dict[str, Any]:
        """Return the arguments that are bound in advance, by name."""
        names = inspect.signature(self.function).parameters
        return {**dict(zip(names, self.leading)), **self.keywords}

    def accepts(self, positional: list[Any], keywords: dict[str, Any]) -> bool:
        """Return whether these arguments, after the bound ones, fit the signature."""
        try:
            inspect.signature(self.function).bind(*self.leading, *positional, **{**self.keywords, **keywords})
        except TypeError:
            return False
        return True


def unwrap(target: Any, entry: str) -> Body:
    """Return the body of `target`, which the contract calls `entry`."""
    name = entry.replace(":", ".").rpartition(".")[2]
    leading: list[Any] = []
    keywords: dict[str, Any] = {}
    for _ in range(_MOST_LAYERS):
        if isinstance(target, functools.partial):
            leading = [*target.args, *leading]
            keywords = {**target.keywords, **keywords}
            target = target.func
        elif isinstance(target, types.MethodType):
            leading = [target.__self__, *leading]
            target = target.__func__
        else:
            inner = _next_layer(target, name)
            if inner is None:
                break
            target = inner
    if not isinstance(target, types.FunctionType) or not failures.in_repo(target.__code__.co_filename):
        raise entries.Unreachable(f"the body of {entry} is not the repo's own code")
    return Body(target, leading, keywords)


def _next_layer(wrapper: Any, name: str) -> Any:
    """Return what a decorator or a callable object calls, or None if `wrapper` is neither."""
    if hasattr(wrapper, "__wrapped__"):
        return wrapper.__wrapped__
    decorated = _decorated(wrapper, name)
    if decorated is not None:
        return decorated
    if isinstance(type(wrapper).__call__, types.FunctionType):
        return wrapper.__call__
    return None


def _decorated(wrapper: Any, name: str, depth: int = 0) -> Any:
    """Return the function that a decorator without `functools.wraps` keeps in its closure or instance, or else None."""
    is_function = isinstance(wrapper, types.FunctionType)
    if depth > _DEEPEST_CLOSURE or (is_function and wrapper.__code__.co_name == name):
        return None
    kept = [value for value in captured(wrapper).values() if value is not wrapper and _is_function_or_cache(value)]
    for function in kept:
        if function.__name__ == name or _decorated(function, name, depth + 1) is not None:
            return function
    call = wrapper if is_function else type(wrapper).__call__
    if len(kept) == 1 and _only_forwards(call):
        return kept[0]
    return None


def _is_function_or_cache(value: Any) -> bool:
    return isinstance(value, types.FunctionType) or hasattr(type(value), "cache_info")


def _only_forwards(call: Any) -> bool:
    """A function that takes `*args` or `**kwargs` is taken to pass them on."""
    if not isinstance(call, types.FunctionType):
        return False
    return bool(call.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS))
