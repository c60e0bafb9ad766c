"""Read JSON Schemas: their alternatives, types and references, and whether a tool's arguments fit one.

Schemas come from users' tools and documents, so a part that has the wrong shape is treated as if it were absent.
A reference is looked up only in the document that the caller passes, so nothing is ever fetched.

`referencing` and `jsonschema` are slow to import and many runs need neither, so they are imported on first use.
"""

from collections.abc import Callable, Mapping
from typing import Any

Schema = dict[str, Any]

TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
COMBINATORS = ("anyOf", "oneOf", "allOf")
_HOLD_ONE_SCHEMA = ("items", "additionalProperties", "not")
_HOLD_A_LIST = (*COMBINATORS, "prefixItems")
_JSON_CLASSES = (bool, int, float, str, list, dict, type(None))
_MOST_HOPS = 10  # References may form a circle.


def _list_at(schema: Mapping[str, Any], keyword: str) -> list[Any]:
    value = schema.get(keyword)
    if isinstance(value, list | tuple):
        return list(value)
    return []


def _own_types(schema: Mapping[str, Any]) -> list[str]:
    declared = schema.get("type")
    if isinstance(declared, str):
        return [declared]
    return [str(name) for name in _list_at(schema, "type")]


def alternatives(schema: Any) -> list[Mapping[str, Any]]:
    """Return the schema itself, followed by each of its `anyOf` and `oneOf` branches at any depth."""
    if not isinstance(schema, Mapping):
        return []
    found = [schema]
    for branch in _list_at(schema, "anyOf") + _list_at(schema, "oneOf"):
        found += alternatives(branch)
    return found


def types_of(schema: Any) -> set[str]:
    """Return the names of the types that a schema or its alternatives declare, apart from `null`."""
    names: set[str] = set()
    for alternative in alternatives(schema):
        names.update(_own_types(alternative))
    return names - {"null"}


def is_nullable(schema: Any) -> bool:
    """Return whether a schema or one of its alternatives declares the type `null`."""
    return any("null" in _own_types(alternative) for alternative in alternatives(schema))


def choices_of(schema: Any) -> list[Any]:
    """Return the `enum` values of a schema and its alternatives, apart from null."""
    choices = []
    for alternative in alternatives(schema):
        choices += [value for value in _list_at(alternative, "enum") if value is not None]
    return choices


def properties_of(schema: Any) -> dict[str, Any]:
    """Return the schema of each property that a schema or its alternatives declare."""
    properties: dict[str, Any] = {}
    for alternative in alternatives(schema):
        declared = alternative.get("properties")
        if isinstance(declared, Mapping):
            properties.update(declared)
    return properties


def items_of(schema: Any) -> Any:
    """Return the schema of an array's items, from the first alternative that has one."""
    for alternative in alternatives(schema):
        if "items" in alternative:
            return alternative["items"]
    return {}


def look_up(reference: str, document: Any) -> Any:
    """Return the part of `document` that a reference such as `#/$defs/Order` points to.

    Raises `LookupError` if there is no such part, or if the reference leads outside the document.
    """
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable

    # This registry has no `retrieve` function, so it cannot fetch anything.
    resolver = Registry[Any]().resolver_with_root(Resource.opaque(document))
    try:
        return resolver.lookup(reference).contents
    except (Unresolvable, TypeError, ValueError):  # The last two come from a pointer into a number or a list.
        raise LookupError(reference) from None


def convert_subschemas(schema: Mapping[str, Any], convert: Callable[[str, Any], Schema]) -> Schema:
    """Return the keywords of a schema that hold other schemas, with `convert(keyword, subschema)` applied to each."""
    converted: Schema = {}
    for keyword, value in schema.items():
        if keyword == "properties" and isinstance(value, dict):
            converted[keyword] = {name: convert(keyword, subschema) for name, subschema in value.items()}
        elif keyword in _HOLD_ONE_SCHEMA and isinstance(value, dict):
            converted[keyword] = convert(keyword, value)
        elif keyword in _HOLD_A_LIST and isinstance(value, list):
            converted[keyword] = [convert(keyword, subschema) for subschema in value]
    return converted


def merge_all_of(schema: Mapping[str, Any]) -> Schema:
    """Fold the parts of `allOf` into the schema. Properties and required names add up; otherwise the schema wins."""
    merged = {keyword: value for keyword, value in schema.items() if keyword != "allOf"}
    for part in _list_at(schema, "allOf"):
        properties = {**part.get("properties", {}), **merged.get("properties", {})}
        required = _list_at(part, "required") + _list_at(merged, "required")
        merged = {**part, **merged}
        if properties:
            merged["properties"] = properties
        if required:
            merged["required"] = list(dict.fromkeys(required))
    return merged


def simplest(schema: Any, root: Mapping[str, Any]) -> Mapping[str, Any]:
    """Reduce a schema to one plain case: follow its references, and take the first alternative that is not null."""
    for _ in range(_MOST_HOPS):
        if not isinstance(schema, Mapping):
            return {}
        branches = _branches_except_null(schema)
        if isinstance(schema.get("$ref"), str):
            schema = _follow(schema, root)
        elif branches:
            schema = branches[0]
        else:
            return _with_one_type(schema)
    return {}


def _branches_except_null(schema: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    branches = []
    for keyword in COMBINATORS:
        for branch in _list_at(schema, keyword):
            if isinstance(branch, Mapping) and branch.get("type") != "null":
                branches.append(branch)
    return branches


def _follow(schema: Mapping[str, Any], root: Mapping[str, Any]) -> Any:
    # An argument's schema that was made on its own carries its own `$defs`.
    definitions = {**root.get("$defs", {}), **schema.get("$defs", {})}
    try:
        return look_up(schema["$ref"], {**root, "$defs": definitions})
    except LookupError:
        # With a `ref_template`, pydantic points elsewhere and still leaves the definition under `$defs`.
        return definitions.get(str(schema["$ref"]).rpartition("/")[2], {})


def _with_one_type(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(schema.get("type"), list):
        return schema
    for name in schema["type"]:
        if name != "null":
            return {**schema, "type": name}
    return {**schema, "type": None}


def misfits(args: Mapping[str, Any], schema: Mapping[str, Any]) -> bool:
    """Return whether a call's arguments break the tool's schema by their names, their types or their choices.

    What lies within an argument is the tool's business. An optional argument may always be null.
    """
    properties = schema.get("properties") or {}
    required = _list_at(schema, "required")
    if any(name not in args for name in required):
        return True
    is_closed = bool(properties) and not schema.get("additionalProperties")
    for name, value in args.items():
        if name not in properties:
            if is_closed:
                return True
        elif (value is not None or name in required) and not _fits(value, properties[name]):
            return True
    return False


def _fits(value: Any, schema: Any) -> bool:
    if type(value) not in _JSON_CLASSES:  # A value such as bytes has no JSON type to be wrong about.
        return True
    from jsonschema import Draft202012Validator

    return Draft202012Validator(_outline(schema)).is_valid(value)


def _outline(schema: Any) -> Schema:
    """Return only the types and choices of a schema. The outline has no `$ref` for the validator to fetch."""
    if not isinstance(schema, Mapping):
        return {}
    # Branches that differ only in what the outline leaves out would all match, so `oneOf` becomes `anyOf`.
    branches = _list_at(schema, "anyOf") or _list_at(schema, "oneOf")
    if branches:
        return {"anyOf": [_outline(branch) for branch in branches]}
    outline: Schema = {}
    types = _own_types(schema)
    if types and set(types) <= set(TYPES):
        outline["type"] = types
    if isinstance(schema.get("enum"), list):
        outline["enum"] = schema["enum"]
    return outline
