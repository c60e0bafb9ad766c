"""Reduce a tool's schema to what describes its arguments, with its references written out."""

from typing import Any

from orchestrator.errors import InputError
from orchestrator.formats.json_schema import COMBINATORS, TYPES, convert_subschemas, look_up, merge_all_of

from ..secrets import MARKER
from .literals import COMPUTED

_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_SIZES = ("minLength", "maxLength", "minItems", "maxItems")
# The keywords that are kept, each with the type that its value must have.
_KEPT: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("description", "format", "pattern"), str),
    **dict.fromkeys(_NUMBERS, (int, float)),
    **dict.fromkeys(_SIZES, int),
    **dict.fromkeys(("uniqueItems", "additionalProperties", "nullable"), bool),
    **dict.fromkeys(("enum", "examples"), list),
    **dict.fromkeys(("const", "default"), object),
}
_NESTING = ("properties", "items", "additionalProperties", *COMBINATORS)
_MAX_SUBSCHEMAS = 5000
_MAX_DEPTH = 18
_MAX_REFERENCES = 40


def arguments_schema(parameters: dict[str, Any], description: Any, where: str) -> tuple[dict[str, Any], bool]:
    """Return the schema for the contract, and whether a `$ref` led outside the given schema."""
    reducer = _Reducer(parameters, where)
    reduced = reducer.reduce(parameters)
    described = {}
    if description and isinstance(description, str):
        described["description"] = description
    # The tool's description comes first in the file, and replaces any that its parameters have.
    schema = {"type": "object", **described, "properties": {}, **reduced, **described}
    return schema, reducer.has_lost_reference


class _Reducer:
    def __init__(self, root: dict[str, Any], where: str) -> None:
        self._root = root
        self._where = where
        self._subschema_count = 0
        self.has_lost_reference = False

    def reduce(self, node: Any, followed: tuple[str, ...] = ("#",), depth: int = 0) -> dict[str, Any]:
        """`followed` holds the references that led to this node."""
        self._subschema_count += 1
        if self._subschema_count > _MAX_SUBSCHEMAS or depth > _MAX_DEPTH or len(followed) > _MAX_REFERENCES:
            raise InputError(f"{self._where}: its schema is too large or deep with each $ref written out. Simplify it.")
        if not isinstance(node, dict):
            node = {}

        reference = node.get("$ref")
        if isinstance(reference, str):
            target = self._target(reference)
            if reference in followed:  # the schema contains itself
                target = {"type": target.get("type")}
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            return self.reduce({**target, **siblings}, (*followed, reference), depth)

        reduced = _type_keyword(node.get("type"))
        nesting = {key: value for key, value in node.items() if key in _NESTING}
        nested = convert_subschemas(nesting, lambda _, inner: self.reduce(inner, followed, depth + 1))
        for key, value in node.items():
            if key in nested:
                reduced[key] = nested[key]
            elif key == "required" and isinstance(value, list):
                reduced[key] = [name for name in value if isinstance(name, str)]
            elif _is_kept(key, value):
                reduced[key] = value
        return merge_all_of(reduced)

    def _target(self, reference: str) -> dict[str, Any]:
        try:
            target = look_up(reference, self._root)
        except LookupError:
            target = None
        if isinstance(target, dict):
            return target
        self.has_lost_reference = True
        return {}


def _type_keyword(given: Any) -> dict[str, Any]:
    """Return `type` with only the types that JSON Schema has, in lower case. With none of those, return nothing."""
    if not isinstance(given, list):
        given = [given]
    types = [str(name).lower() for name in given if str(name).lower() in TYPES]
    if not types:
        return {}
    return {"type": types if len(types) > 1 else types[0]}


def _is_kept(key: str, value: Any) -> bool:
    if key not in _KEPT or not isinstance(value, _KEPT[key]) or value in (None, "", []):
        return False
    # A value with a marker in it would be sent to the tool as if it were real.
    has_marker = MARKER in str(value) or COMPUTED in str(value)
    return key == "description" or not has_marker
