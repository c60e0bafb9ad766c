"""The schema of a tool's arguments, with only what describes them, and with its references written out."""

from typing import Any

from orchestrator.draft.secrets import MARKER
from orchestrator.errors import InputError
from orchestrator.formats.json_schema import COMBINATORS, TYPES, convert_subschemas, look_up, merge_all_of

from .literals import COMPUTED

_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_SIZES = ("minLength", "maxLength", "minItems", "maxItems")
_KEPT: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("description", "format", "pattern"), str),
    **dict.fromkeys(_NUMBERS, (int, float)),
    **dict.fromkeys(_SIZES, int),
    **dict.fromkeys(("uniqueItems", "additionalProperties", "nullable"), bool),
    **dict.fromkeys(("enum", "examples"), list),
    **dict.fromkeys(("const", "default"), object),
}
_NESTING = ("properties", "items", "additionalProperties", *COMBINATORS)
_MOST_PARTS = 5000


class _Writer:
    def __init__(self, root: dict[str, Any], where: str) -> None:
        self._root, self._where, self._parts = root, where, 0
        self.lost = False

    def _target(self, reference: str) -> Any:
        try:
            return look_up(reference, self._root)
        except LookupError:
            return None

    def schema(self, node: Any, above: tuple[str, ...] = ("#",), depth: int = 0) -> dict[str, Any]:
        self._parts += 1
        if self._parts > _MOST_PARTS or depth > 18 or len(above) > 40:
            raise InputError(f"{self._where}: its schema is too large or deep with each $ref written out. Simplify it.")
        node = _as_dict(node)
        if isinstance(reference := node.get("$ref"), str):
            target, beside = self._target(reference), {key: one for key, one in node.items() if key != "$ref"}
            self.lost |= not isinstance(target, dict)
            inner = {"type": _as_dict(target).get("type")} if reference in above else _as_dict(target)
            return self.schema({**inner, **beside}, (*above, reference), depth)
        found: dict[str, Any] = {}
        given = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
        if types := [name for one in given if (name := str(one).lower()) in TYPES]:
            found["type"] = types if len(types) > 1 else types[0]
        nesting = {key: value for key, value in node.items() if key in _NESTING}
        nested = convert_subschemas(nesting, lambda _, inner: self.schema(inner, above, depth + 1))
        for key, value in node.items():
            if key in nested:
                found[key] = nested[key]
            elif key == "required" and isinstance(value, list):
                found[key] = [name for name in value if isinstance(name, str)]
            elif key in _KEPT and isinstance(value, _KEPT[key]) and _is_whole(key, value):
                found[key] = value
        return merge_all_of(found)


def _as_dict(node: Any) -> dict[str, Any]:
    return node if isinstance(node, dict) else {}


def _is_whole(key: str, value: Any) -> bool:
    """A value with a marker in it would be sent to the tool as if it were real."""
    if value in (None, "", []):
        return False
    return key == "description" or not (MARKER in str(value) or COMPUTED in str(value))


def arguments_schema(parameters: dict[str, Any], description: Any, where: str) -> tuple[dict[str, Any], bool]:
    """With whether a `$ref` led outside it."""
    writer = _Writer(parameters, where)
    schema = writer.schema(parameters)
    described = {"description": description} if description and isinstance(description, str) else {}
    return {"type": "object", **described, "properties": {}} | schema | described, writer.lost
