"""Validates documents against their models, and turns what pydantic finds into file, line, cause and fix."""

import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, GetPydanticSchema, TypeAdapter, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails, core_schema

from orchestrator.errors import InputError
from orchestrator.formats.quoting import as_backslashed_sql, as_sql
from orchestrator.registry import Registry
from orchestrator.wording import show, suggest

from .document import Place, place_of
from .scope import Quote, Scope

T = TypeVar("T")
_MOST_ERRORS = 10
_WANTED = {
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "list_type": "a list (each item starts with a dash)",
    "string_type": "text",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "int_type": "a whole number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}


@dataclass(frozen=True)
class Reading:
    """What is known at one place in a file."""

    place: Place
    scope: Scope
    registry: Registry

    def at(self, data: Any, *path: str | int) -> "Reading":
        return replace(self, place=place_of(data, path, self.place))

    def validate(self, model: type[T], data: Any, besides: tuple[str, ...] = ()) -> T:
        """`besides` are keys that are valid here but that another model reads."""
        context = {"reading": self, "data": data, "folder": self.place.file.parent}
        try:
            return typing.cast(T, _adapter(typing.cast(Any, model)).validate_python(data, context=context))
        except ValidationError as failure:
            # A misspelt key also leaves one missing; the misspelling is the cause.
            misspelt = {e["loc"][:-1] for e in failure.errors() if e["type"] == "extra_forbidden"}
            lines: dict[tuple[str | int, ...], str] = {}
            for error in failure.errors():
                if error["type"] != "missing" or error["loc"][:-1] not in misspelt:
                    path = _written_path(data, error)
                    cause = _explain(error, path, model, besides)
                    lines.setdefault(path, f"{place_of(data, path, self.place)}: {cause}")
            raise InputError("\n".join(list(dict.fromkeys(lines.values()))[:_MOST_ERRORS])) from None


@cache
def _adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models(argument)


def _keys_at(annotation: Any, path: tuple[str | int, ...]) -> list[str]:
    fields = {info.alias or name: info for model in _models(annotation) for name, info in model.model_fields.items()}
    for index, part in enumerate(path):
        if part in fields and not (index == 0 and typing.get_origin(annotation) is dict):
            return _keys_at(fields[str(part)].annotation, path[index + 1 :])
    return list(fields)


def _written_path(data: Any, error: ErrorDetails) -> tuple[str | int, ...]:
    """The way to a mistake, without the parts that only name a branch of a union or the short form of a key."""
    path = []
    for part in error["loc"]:
        if part in (data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()):
            path.append(part)
            data = data[part]
    return (*path, *(error["loc"][-1:] if error["type"] == "missing" else ()))


def _explain(error: ErrorDetails, path: tuple[str | int, ...], model: Any, besides: tuple[str, ...]) -> str:
    name = ".".join(str(part) for part in path if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        valid = [*_keys_at(model, path[:-1]), *(besides if len(path) == 1 else ())]
        return f"unknown key {path[-1]}. {suggest(str(path[-1]), valid)}"
    if error["type"] == "missing":
        return f"{name} is missing"
    if error["type"] == "value_error":
        return f"{name + ': ' if name else ''}{error['ctx']['error']}"
    given = "nothing" if error["input"] is None else show(error["input"], 60)
    if error["type"] == "too_short":
        return f"{name or 'this'} should not be empty"
    wanted = _WANTED.get(error["type"], error["msg"].removeprefix("Input should be "))
    keys = _keys_at(model, path) if error["type"] == "model_type" else []
    return f"{name or 'this'} should be {wanted}, not {given}" + (f". Its keys: {', '.join(keys)}." if keys else "")


@dataclass(frozen=True)
class Written(Generic[T]):
    """A part of a file that may use `${…}`. It is checked as the file is read, and read again in each lease."""

    raw: Any
    reading: Reading
    parse: Callable[[Any, Reading], T]
    preview: T
    """Its value with the vars and dates filled in, and the rest left as written."""

    @classmethod
    def of(cls, raw: Any, reading: Reading, parse: Callable[[Any, Reading], T]) -> "Written[T]":
        return cls(raw, reading, parse, parse(raw, reading))

    @property
    def place(self) -> Place:
        return self.reading.place

    def place_of(self, name: str) -> Place:
        """The line of the key whose value is `name`."""
        keys = [key for key, value in self.raw.items() if value == name] if isinstance(self.raw, dict) else []
        return place_of(self.raw, tuple(keys[:1]), self.place)

    def resolve(self, scope: Scope) -> T:
        return self.parse(self.raw, replace(self.reading, scope=scope))


def expanded(model: Any, quoting: Mapping[str, Quote] = {}) -> Callable[[Any, Reading], Any]:
    """A parser that substitutes, then validates."""

    def parse(raw: Any, reading: Reading) -> Any:
        scope, fitting = reading.scope, quoting
        if isinstance(raw, dict) and str(raw.get("world") or scope.world) in scope.backslashed:
            fitting = {key: as_backslashed_sql if quote is as_sql else quote for key, quote in quoting.items()}
        return reading.validate(model, scope.expand(raw, reading.place, fitting))

    return parse


def _find(data: Any, wanted: Any, key: str | None, within: bool = False) -> Place | None:
    """Validators are not told where they are, so look for the very object, or for the scalar under its key."""
    places = getattr(data, "places", {})
    for name, place in places.items():
        if data[name] is wanted and (hasattr(wanted, "places") or name == key or within):
            return typing.cast(Place, place)
    inner = (
        _find(data[name], wanted, key, name == key or (within and isinstance(data[name], list))) for name in places
    )
    return next(filter(None, inner), None)


def located(info: ValidationInfo, raw: Any) -> Reading:
    """The reading, moved to the value that a validator has been given."""
    assert info.context is not None
    reading: Reading = info.context["reading"]
    first = next(iter(getattr(raw, "places", {}).values()), None)
    return replace(reading, place=first or _find(info.context["data"], raw, info.field_name) or reading.place)


def read_by(validate: Callable[[Any, ValidationInfo], Any], schema: Any) -> GetPydanticSchema:
    """Marks a field that one function reads. `schema` is the type that editors should check it against."""
    return GetPydanticSchema(
        lambda _, handler: core_schema.with_info_plain_validator_function(
            validate, json_schema_input_schema=handler.generate_schema(schema)
        )
    )


def written(parse: Callable[[Any, Reading], Any], schema: Any) -> GetPydanticSchema:
    """Marks a field as `Written`."""

    def validate(raw: Any, info: ValidationInfo) -> Written[Any]:
        return Written.of(raw, located(info, raw), parse)

    return read_by(validate, schema)
