"""Makes the payload: the repo's own object that a framework's context carries, such as the `Deps` of `Context[Deps]`.

Its class often cannot be made outside the app, for the sake of a field that no tool reads. So it is made with the
fields that can be had. No value is invented for the others: reading one stops the call, and names the line to add.
"""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import traceback
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from . import entries, failures, injection
from .signatures import annotations_of, is_pydantic_model, named_parameters

_SCALARS = (str, int, float, bool)
_DEEPEST = 4

_shared_payloads: dict[tuple[type, str], Any] = {}
_missed: list[str] = []
"""The complaint about each field without a value that the repo's code has read during this call."""


class _Field(NamedTuple):
    kind: Any
    """Its class, or None if the annotation names none."""
    required: bool


def supply_with_payloads(inject: dict[str, Any], names: Iterable[str], payloads: Mapping[str, Any]) -> dict[str, Any]:
    """Return what `inject` has for these names, and a payload for each key of `payloads` for which one can be had."""
    values = injection.supply(inject, [name for name in names if name not in payloads])
    for name, hint in payloads.items():
        if name in inject:
            values[name] = _from_inject(inject, name, _class_of(hint))
        else:
            values.update(_from_annotation(inject, name, _class_of(hint)))
    return values


def complaint_if_read(body: Any, name: str, hint: Any, attribute: str) -> str | None:
    """Return the complaint about a tool whose code reads a payload that it has not been given, or else None."""
    kind = _class_of(hint)
    code = getattr(inspect.unwrap(body), "__code__", None)
    if kind and code and attribute in code.co_names:
        return f"orch has no {kind.__name__} for its {name}. {_line_to_add(name, kind)}"
    return None


@contextlib.contextmanager
def watching_missed_fields(complaint: type[Exception], absent: str | None = None) -> Iterator[None]:
    """Raise `complaint` at the end if a field without a value was read, as tools and frameworks catch exceptions.

    `absent` is a context parameter that carries None, for want of anything better.
    """
    _missed.clear()
    try:
        yield
    except Exception as error:
        if absent and isinstance(error, (AttributeError, TypeError)) and "'NoneType'" in str(error):
            error.args = (f"{error}. If that is what its {absent} carries: {_line_to_add(absent, None)}",)
        if not _missed:
            raise
    if _missed:
        raise complaint(_missed[0])


def _from_annotation(inject: dict[str, Any], name: str, kind: Any) -> dict[str, Any]:
    """Return `{name: the payload}` for one that `inject` does not name, or nothing if its class leads to none."""
    world = _world_of(kind)
    if world is not None:
        return {name: world}
    if not _can_build(kind):
        return {}
    is_described = bool(_relevant_entries(kind, inject))
    try:
        return {name: _shared(kind, inject, {})}
    except Exception:
        if is_described:
            raise
        return {}  # the contract says nothing of it, so a class that cannot be made only stops the tools that read it


def _from_inject(inject: dict[str, Any], name: str, kind: Any) -> Any:
    """Return the payload for an entry of `inject`, which may give all of it, some of its fields, or just one."""
    source = inject[name]
    others = {key: value for key, value in inject.items() if key != name}
    factory = None
    if isinstance(source, str) and not source.startswith("world:"):
        factory = entries.find(source)
    try:
        value = injection.supply(inject, [name])[name]
    except entries.Unreachable:
        if not inspect.isclass(factory):
            raise
        # The class lacks an argument, so it is made in part. Passing it through `supply` marks the entry as taken.
        return injection.supply({name: {"value": _shared(factory, others, {})}}, [name])[name]

    if not _can_build(kind) or issubclass(kind, dict) or kind in type(value).__mro__:
        return value
    fields = _fields(kind)
    if isinstance(source, dict) and isinstance(value, dict) and value.keys() <= fields.keys():
        return _shared(kind, others, value)
    for field_name, field in fields.items():
        if field.kind is type(value):
            return _shared(kind, others, {field_name: value})
    return value


def _shared(kind: Any, inject: dict[str, Any], given: Mapping[str, Any]) -> Any:
    """Tools pass things to each other through a payload, so those that describe it alike get the same one."""
    identities = dict(given)
    for name, value in given.items():
        if _is_own(type(value)):
            identities[name] = id(value)
    key = kind, repr((_relevant_entries(kind, inject), identities))
    if key not in _shared_payloads:
        _shared_payloads[key] = _build(kind, inject, given)
    return _shared_payloads[key]


def _relevant_entries(kind: Any, inject: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """Return the entries of `inject` that go into a payload. Their factories run here, where no error is caught."""
    fields = _fields(kind)
    relevant = {name: inject[name] for name in injection.supply(inject, fields)}
    for name, field in fields.items():
        if name not in inject and _is_nested(field, depth):
            relevant.update(_relevant_entries(field.kind, inject, depth + 1))
    return relevant


def _build(kind: Any, inject: dict[str, Any], given: Mapping[str, Any], depth: int = 0) -> Any:
    fields = _fields(kind)
    known = {**injection.worlds, **injection.variables}
    values = {name: known[name] for name in fields if name in known}
    values.update(injection.supply(inject, fields))
    values.update(given)
    complaints = {}
    for name, field in fields.items():
        if name in values:
            continue
        world = _world_of(field.kind)
        if world is not None:
            values[name] = world
        elif field.required and field.kind in (dict, list, set):
            values[name] = field.kind()
        elif _is_nested(field, depth):
            with contextlib.suppress(Exception):  # it may be abstract, or need a key; the tool may well not use it
                values[name] = _build(field.kind, inject, {}, depth + 1)
        if field.required and name not in values:
            complaints[name] = f"orch has no {name} for {kind.__name__}. {_line_to_add(name, field.kind)}"
    if complaints:
        return _build_in_part(kind, values, complaints)
    return kind(**values)


def _build_in_part(kind: Any, values: dict[str, Any], complaints: dict[str, str]) -> Any:
    """Make an instance without running `__init__`. Reading a field that is named in `complaints` raises."""
    declares_fields = hasattr(kind, "model_construct") or dataclasses.is_dataclass(kind)

    def on_missing(self: Any, name: str) -> Any:
        # An ordinary class has not run its `__init__`, so any attribute may be missing for that reason.
        if name not in complaints and (declares_fields or name.startswith("__")):
            return getattr(kind, "__getattr__", object.__getattribute__)(self, name)
        stack = traceback.walk_stack(inspect.currentframe())
        if not any(failures.in_repo(frame.f_code.co_filename) for frame, _ in stack):
            return None  # the framework is copying or logging it
        complaint = complaints.get(name) or next(iter(complaints.values()))
        _missed.append(complaint)
        raise AttributeError(complaint)

    subclass = type(kind)(kind.__name__, (kind,), {"__module__": kind.__module__, "__getattr__": on_missing})
    if hasattr(kind, "model_construct"):
        return subclass.model_construct(**values)
    instance = object.__new__(subclass)
    for name, value in {**_dataclass_defaults(kind), **values}.items():
        object.__setattr__(instance, name, value)
    return instance


def _dataclass_defaults(kind: Any) -> dict[str, Any]:
    defaults = {}
    if dataclasses.is_dataclass(kind):
        for field in dataclasses.fields(kind):
            if field.default_factory is not dataclasses.MISSING:
                defaults[field.name] = field.default_factory()
            elif field.default is not dataclasses.MISSING:
                defaults[field.name] = field.default
    return defaults


def _fields(kind: Any) -> dict[str, _Field]:
    if is_pydantic_model(kind) and hasattr(kind, "model_fields"):
        return {
            name: _Field(_class_of(field.annotation), field.is_required()) for name, field in kind.model_fields.items()
        }
    if issubclass(kind, dict):
        return dict.fromkeys(getattr(kind, "__annotations__", ()), _Field(None, required=False))
    hints = annotations_of(kind.__init__)
    return {
        parameter.name: _Field(_class_of(hints.get(parameter.name)), parameter.default is parameter.empty)
        for parameter in named_parameters(kind)
    }


def _class_of(hint: Any) -> Any:
    """Return the class that an annotation names, or None for a vague one such as `Any` or a union."""
    kind = typing.get_origin(hint) or hint
    if not isinstance(kind, type) or kind in (object, type(None)) or kind.__module__ in ("typing", "types"):
        return None
    return kind


def _is_own(kind: type) -> bool:
    """Return whether the repo defines the class."""
    with contextlib.suppress(TypeError, OSError):
        return failures.in_repo(inspect.getfile(kind))
    return False


def _can_build(kind: Any) -> bool:
    return kind is not None and (kind is dict or _is_own(kind))


def _is_nested(field: _Field, depth: int) -> bool:
    """Return whether a field's value is to be built in the same way as the payload itself."""
    return field.required and field.kind is not None and _is_own(field.kind) and depth < _DEEPEST


def _world_of(kind: Any) -> Any:
    """Return the state of the first `in_process` world that has this class of the repo's own, or else None."""
    for state in injection.worlds.values():
        if kind in type(state).__mro__ and _is_own(kind):
            return state
    return None


def _line_to_add(name: str, kind: Any) -> str:
    source = "{value: VALUE}" if kind in _SCALARS else "MODULE:FACTORY"
    return f"Add to orch.yaml:  inject: {{{name}: {source}}}"
