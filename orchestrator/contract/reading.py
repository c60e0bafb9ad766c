"""Validates documents against their models, and turns what pydantic finds into file, line, cause and fix.

Much of a file has to be read twice. A mistake should be reported as the file is loaded, before anything is built, but
`${db.url}` or a saved result has a value only in a lease, and another value in each. So a field that may use `${…}` is
a `Written`, which keeps the raw data beside the function that parses it. At load, the function runs with what is known,
which checks the field and gives its `preview`. In a lease, `resolve` runs the same function with the real values.

pydantic does not tell a validator where in the file it is. `Reading` travels in the validation context, and `located`
finds the line from the data itself.
"""

import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, GetPydanticSchema, TypeAdapter, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails, core_schema

from orchestrator.errors import InputError
from orchestrator.formats.input_files import InputFiles
from orchestrator.formats.quoting import as_backslashed_sql, as_sql
from orchestrator.registry import Registry
from orchestrator.wording import show, suggest

from .document import Fields, Items, Place, first_place, place_of, places_in
from .scope import Quote, Scope

T = TypeVar("T")
KeyPath = tuple[str | int, ...]
"""The keys and indexes that lead to a part of a document."""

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
    inputs: InputFiles

    def at(self, data: Any, *path: str | int) -> "Reading":
        """Return this reading, moved to the line that `path` leads to within `data`."""
        return replace(self, place=place_of(data, path, self.place))

    def validate(self, model: type[T], data: Any, besides: tuple[str, ...] = ()) -> T:
        """Return `data` as a `model`, or raise an `InputError` with a line for each mistake.

        `besides` are keys that are valid here but that another model reads.
        """
        context = {"reading": self, "data": data, "folder": self.place.file.parent}
        try:
            with self.inputs.in_use():
                return typing.cast(T, _adapter(typing.cast(Any, model)).validate_python(data, context=context))
        except ValidationError as failure:
            raise self._input_error(failure.errors(), model, data, besides) from None

    def _input_error(self, errors: list[ErrorDetails], model: Any, data: Any, besides: tuple[str, ...]) -> InputError:
        mappings_with_unknown_keys = {error["loc"][:-1] for error in errors if error["type"] == "extra_forbidden"}
        # Each branch of a union reports its own error, and only the first for a path is kept.
        lines: dict[KeyPath, str] = {}
        for error in errors:
            if error["type"] == "missing" and error["loc"][:-1] in mappings_with_unknown_keys:
                continue  # a misspelt key also leaves one missing, and the misspelling is the cause
            path = _written_path(data, error)
            cause = _explain(error, path, model, besides)
            lines.setdefault(path, f"{place_of(data, path, self.place)}: {cause}")
        distinct = list(dict.fromkeys(lines.values()))
        return InputError("\n".join(distinct[:_MOST_ERRORS]))


@cache
def _adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    """Yield the models that a type mentions, such as the one in `list[Step] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models(argument)


def _keys_at(annotation: Any, path: KeyPath) -> list[str]:
    """Return the keys that are valid at a path within a type."""
    fields = {}
    for model in _models(annotation):
        for name, info in model.model_fields.items():
            fields[info.alias or name] = info
    for index, part in enumerate(path):
        is_users_own_name = index == 0 and typing.get_origin(annotation) is dict
        if part in fields and not is_users_own_name:
            return _keys_at(fields[str(part)].annotation, path[index + 1 :])
    return list(fields)


def _has_entry(data: Any, part: str | int) -> bool:
    if isinstance(data, list):
        return part in range(len(data))
    return isinstance(data, dict) and part in data


def _written_path(data: Any, error: ErrorDetails) -> KeyPath:
    """Return the path to a mistake, without the parts that only name a branch of a union or the short form of a key."""
    path = []
    for part in error["loc"]:
        if _has_entry(data, part):
            path.append(part)
            data = data[part]
    if error["type"] == "missing":
        path.extend(error["loc"][-1:])
    return tuple(path)


def _explain(error: ErrorDetails, path: KeyPath, model: Any, besides: tuple[str, ...]) -> str:
    """Put one of pydantic's errors into the words of the file."""
    name = ".".join(part for part in path if isinstance(part, str))
    subject = name or "this"
    if error["type"] == "extra_forbidden":
        valid = _keys_at(model, path[:-1])
        if len(path) == 1:
            valid.extend(besides)
        return f"unknown key {path[-1]}. {suggest(str(path[-1]), valid)}"
    if error["type"] == "missing":
        return f"{name} is missing"
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
        return f"{name}: {cause}" if name else cause
    if error["type"] == "too_short":
        return f"{subject} should not be empty"

    wanted = _WANTED.get(error["type"], error["msg"].removeprefix("Input should be "))
    given = "nothing" if error["input"] is None else show(error["input"], 60)
    message = f"{subject} should be {wanted}, not {given}"
    if error["type"] == "model_type":
        keys = _keys_at(model, path)
        if keys:
            message += f". Its keys: {', '.join(keys)}."
    return message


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
        """Parse `raw` once, which checks it and gives the preview."""
        return cls(raw, reading, parse, parse(raw, reading))

    @property
    def place(self) -> Place:
        return self.reading.place

    def place_of(self, name: str) -> Place:
        """Return the line of the key whose value is `name`, or else this part's own line."""
        if isinstance(self.raw, dict):
            for key, value in self.raw.items():
                if value == name:
                    return place_of(self.raw, (key,), self.place)
        return self.place

    def resolve(self, scope: Scope) -> T:
        """Parse it again, with the values that a lease has."""
        return self.parse(self.raw, replace(self.reading, scope=scope))


def expanded(model: Any, quoting: Mapping[str, Quote] = {}) -> Callable[[Any, Reading], Any]:
    """Return a parser that replaces each `${…}` and then validates the result as a `model`."""

    def parse(raw: Any, reading: Reading) -> Any:
        data = reading.scope.expand(raw, reading.place, _quoting_for_world(quoting, raw, reading.scope))
        return reading.validate(model, data)

    return parse


def _quoting_for_world(quoting: Mapping[str, Quote], raw: Any, scope: Scope) -> Mapping[str, Quote]:
    """Fit the quoting of SQL to the world that a step or a check acts on."""
    if not isinstance(raw, dict):
        return quoting
    world = str(raw.get("world") or scope.world)
    if world not in scope.backslashed:
        return quoting
    return {key: as_backslashed_sql if quote is as_sql else quote for key, quote in quoting.items()}


def _find(data: Any, wanted: Any, field: str | None, within_field: bool = False) -> Place | None:
    """Search a document for the very object that a validator was given, and return its place.

    Equal scalars may be one object, so a scalar counts only if it is the value of `field` or lies within that value.
    """
    places = places_in(data)
    is_container = isinstance(wanted, Fields | Items)
    for key, place in places.items():
        if data[key] is wanted and (is_container or key == field or within_field):
            return place
    for key in places:
        child = data[key]
        child_within_field = key == field or (within_field and isinstance(child, list))
        found = _find(child, wanted, field, child_within_field)
        if found:
            return found
    return None


def located(info: ValidationInfo, raw: Any) -> Reading:
    """Return the current reading, moved to the value that a validator has been given."""
    assert info.context is not None
    reading: Reading = info.context["reading"]
    place = first_place(raw) or _find(info.context["data"], raw, info.field_name) or reading.place
    return replace(reading, place=place)


def read_by(validate: Callable[[Any, ValidationInfo], Any], schema: Any) -> GetPydanticSchema:
    """Mark a field that one function reads. `schema` is the type that editors should check it against."""
    return GetPydanticSchema(
        lambda _, handler: core_schema.with_info_plain_validator_function(
            validate, json_schema_input_schema=handler.generate_schema(schema)
        )
    )


def written(parse: Callable[[Any, Reading], Any], schema: Any) -> GetPydanticSchema:
    """Mark a field as a `Written` that `parse` reads."""

    def validate(raw: Any, info: ValidationInfo) -> Written[Any]:
        return Written.of(raw, located(info, raw), parse)

    return read_by(validate, schema)
