"""The schema of a tool's arguments, with only what describes them, and with its references written out."""

from typing import Any
from urllib.parse import unquote

from orchestrator.draft.secrets import MARKER
from orchestrator.errors import InputError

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
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_MOST_PARTS = 5000


class _Writer:
    def __init__(self, root: dict[str, Any], where: str) -> None:
        self._root, self._where, self._parts = root, where, 0
        self.lost = False

    def _target(self, reference: str) -> Any:
        found: Any = self._root if reference.partition("/")[0] == "#" else None
        for part in reference.split("/")[1:]:
            key = unquote(part).replace("~1", "/").replace("~0", "~")
            found = dict(enumerate(found)).get(int(key)) if _is_index(found, key) else _as_dict(found).get(key)
        return found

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
        if types := [name for one in given if (name := str(one).lower()) in _TYPES]:
            found["type"] = types if len(types) > 1 else types[0]
        for key, one in node.items():
            if key == "properties" and isinstance(one, dict):
                found[key] = {name: self.schema(inner, above, depth + 1) for name, inner in one.items()}
            elif key == "required" and isinstance(one, list):
                found[key] = [name for name in one if isinstance(name, str)]
            elif key in ("items", "additionalProperties") and isinstance(one, dict):
                found[key] = self.schema(one, above, depth + 1)
            elif key in ("anyOf", "oneOf", "allOf") and isinstance(one, list):
                found[key] = [self.schema(inner, above, depth + 1) for inner in one]
            elif key in _KEPT and isinstance(one, _KEPT[key]) and _is_whole(key, one):
                found[key] = one
        for part in found.pop("allOf", ()):
            both = {key: part[key] | found[key] for key in ("properties",) if key in part and key in found}
            required = list(dict.fromkeys([*part.get("required", ()), *found.get("required", ())]))
            found = {**part, **found, **both, **({"required": required} if required else {})}
        return found


def _as_dict(node: Any) -> dict[str, Any]:
    return node if isinstance(node, dict) else {}


def _is_index(node: Any, key: str) -> bool:
    return isinstance(node, list) and key.isdecimal() and len(key) < 9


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
