"""The repo's own object that a framework's context carries: the `Deps` of `RunContext[Deps]`.

Its class often cannot be made outside the app, for the sake of a field that no tool reads. So it is made with the
fields that can be had. No value is invented for the others: reading one stops the call, and names the line to add.
"""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import traceback
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from .. import context, entries, failures
from ..signatures import evaluated, hints_of
from .adapted import Adapted, descends

_CARRIERS = {
    "agents": "RunContextWrapper",
    "pydantic_ai": "RunContext",
    "langgraph": "ToolRuntime",
    "livekit.agents": "RunContext",
}
_SCALARS = (str, int, float, bool)
_DEEPEST = 4
_made: dict[tuple[type, str], Any] = {}
_missed: list[str] = []


def _is_carrier(kind: Any) -> bool:
    return any(descends(kind, package, name) for package, name in _CARRIERS.items())


def kinds_of(adapted: Adapted) -> dict[str, Any]:
    """What each context parameter of a tool is declared to carry; None if it does not say."""
    hints, scope = hints_of(adapted.body), getattr(inspect.unwrap(adapted.body), "__globals__", {})
    return {
        name: evaluated(next(iter(typing.get_args(hint)), None), scope)
        for name in adapted.context
        for hint in (hints.get(name), *typing.get_args(hints.get(name)))
        if _is_carrier(hint)
    }


def _class(hint: Any) -> Any:
    kind = typing.get_origin(hint) or hint
    is_vague = not isinstance(kind, type) or kind in (object, type(None)) or kind.__module__ in ("typing", "types")
    return None if is_vague else kind


def _fields(kind: Any) -> dict[str, tuple[Any, bool]]:
    """The class of each, and whether it is required."""
    if descends(kind, "pydantic", "BaseModel") and hasattr(kind, "model_fields"):
        return {name: (_class(one.annotation), one.is_required()) for name, one in kind.model_fields.items()}
    if issubclass(kind, dict):
        return dict.fromkeys(getattr(kind, "__annotations__", ()), (None, False))
    hints, names = hints_of(kind.__init__), context.parameter_names(kind)
    parameters = inspect.signature(kind).parameters if names else {}
    return {name: (_class(hints.get(name)), parameters[name].default is inspect.Parameter.empty) for name in names}


def _is_own(kind: type) -> bool:
    with contextlib.suppress(TypeError, OSError):
        return failures.in_repo(inspect.getfile(kind))
    return False


def _line(name: str, kind: Any) -> str:
    return f"Add to orch.yaml:  inject: {{{name}: {'{value: VALUE}' if kind in _SCALARS else 'MODULE:FACTORY'}}}"


def _world_of(kind: Any) -> list[Any]:
    return [state for state in context.worlds.values() if kind in type(state).__mro__ and _is_own(kind)][:1]


def _build(kind: Any, inject: dict[str, Any], given: Mapping[str, Any], depth: int = 0) -> Any:
    fields = _fields(kind)
    known = {**context.worlds, **context.variables}
    values = {**{name: known[name] for name in fields if name in known}, **context.supply(inject, fields), **given}
    lacking = {}
    for name, (inner, required) in fields.items():
        if name in values:
            continue
        if states := _world_of(inner):
            values[name] = states[0]
        elif required and inner in (dict, list, set):
            values[name] = inner()
        elif required and inner and _is_own(inner) and depth < _DEEPEST:
            with contextlib.suppress(Exception):  # it may be abstract, or need a key; the tool may well not use it
                values[name] = _build(inner, inject, {}, depth + 1)
        if required and name not in values:
            lacking[name] = f"orch has no {name} for {kind.__name__}. {_line(name, inner)}"
    return _partly(kind, values, lacking) if lacking else kind(**values)


def _partly(kind: Any, values: dict[str, Any], lacking: dict[str, str]) -> Any:
    has_fields = hasattr(kind, "model_construct") or dataclasses.is_dataclass(kind)

    def missing(self: Any, name: str) -> Any:
        # An ordinary class has not run its `__init__`, so any attribute may be missing for that reason.
        if name not in lacking and (has_fields or name.startswith("__")):
            return getattr(kind, "__getattr__", object.__getattribute__)(self, name)
        frames = traceback.walk_stack(inspect.currentframe())
        if not any(failures.in_repo(frame.f_code.co_filename) for frame, _ in frames):
            return None  # the framework is copying or logging it
        _missed.append(lacking.get(name) or next(iter(lacking.values())))
        raise AttributeError(_missed[-1])

    partial = type(kind)(kind.__name__, (kind,), {"__module__": kind.__module__, "__getattr__": missing})
    if hasattr(kind, "model_construct"):
        return partial.model_construct(**values)
    made, defaults = object.__new__(partial), {}
    for field in dataclasses.fields(kind) if has_fields else ():
        if field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
        elif field.default is not dataclasses.MISSING:
            defaults[field.name] = field.default
    for name, value in {**defaults, **values}.items():
        object.__setattr__(made, name, value)
    return made


def _described(kind: Any, inject: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """The entries of `inject` that go into it. Their factories run here, where their errors are not caught."""
    fields = _fields(kind)
    described = {name: inject[name] for name in context.supply(inject, fields)}
    for name, (inner, required) in fields.items():
        if name not in inject and required and inner and _is_own(inner) and depth < _DEEPEST:
            described.update(_described(inner, inject, depth + 1))
    return described


def _shared(kind: Any, inject: dict[str, Any], given: Mapping[str, Any]) -> Any:
    """Tools pass things to each other through it, so those that describe it alike get the same one."""
    values = {name: id(one) if _is_own(type(one)) else one for name, one in given.items()}
    key = kind, repr((_described(kind, inject), values))
    if key not in _made:
        _made[key] = _build(kind, inject, given)
    return _made[key]


def supply(inject: dict[str, Any], name: str, hint: Any) -> dict[str, Any]:
    """`{name: the object}`, or nothing if neither `inject` nor the annotation leads to one."""
    kind, others = _class(hint), {key: one for key, one in inject.items() if key != name}
    can_build = kind is not None and (kind is dict or _is_own(kind))
    if name not in inject:
        if states := _world_of(kind):
            return {name: states[0]}
        if can_build:
            # If the contract has said nothing of it, a class that cannot be made only stops the tools that read it.
            with contextlib.suppress(*() if _described(kind, others) else (Exception,)):
                return {name: _shared(kind, others, {})}
        return {}
    source = inject[name]
    named = entries.find(source) if isinstance(source, str) and not source.startswith("world:") else None
    try:
        value = context.supply(inject, [name])[name]
    except entries.Unreachable:
        if not inspect.isclass(named):
            raise
        return context.supply({name: {"value": _shared(named, others, {})}}, [name])
    if not can_build or issubclass(kind, dict) or kind in type(value).__mro__:
        return {name: value}
    fields = _fields(kind)
    if isinstance(source, dict) and isinstance(value, dict) and value.keys() <= fields.keys():
        return {name: _shared(kind, others, value)}
    holder = next((field for field, (inner, _) in fields.items() if inner is type(value)), None)
    return {name: _shared(kind, others, {holder: value}) if holder else value}


def unmet(body: Any, name: str, hint: Any) -> str | None:
    """The complaint about a tool that reads a payload which it has not been given."""
    code = getattr(inspect.unwrap(body), "__code__", None)
    if _class(hint) and code and {"deps", "context", "userdata"} & set(code.co_names):
        return f"orch has no {_class(hint).__name__} for its {name}. {_line(name, _class(hint))}"
    return None


@contextlib.contextmanager
def watched(complaint: type[Exception], absent: str | None = None) -> Iterator[None]:
    """Tools and frameworks catch exceptions, so a field that was missed is looked for afterwards.

    `absent` is a context parameter that carries None, for want of anything better.
    """
    _missed.clear()
    try:
        yield
    except Exception as error:
        if absent and isinstance(error, (AttributeError, TypeError)) and "'NoneType'" in str(error):
            error.args = (f"{error}. If that is what its {absent} carries: {_line(absent, None)}",)
        if not _missed:
            raise
    if _missed:
        raise complaint(_missed[0])
