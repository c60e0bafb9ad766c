"""A tool's arguments as a request, and a request as a tool's arguments.

Arguments are flat: those of the path, the query and the headers, and the fields of the body. A body that has no fields
is the argument `body`. A field that shares a parameter's name takes the same value, unless `body_NAME` gives another.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from orch_kinds.serving.messages import Request
from orchestrator.plugin import matches

from .bodies import FORM, JSON, MULTIPART, as_text, content, encode, flattened, form_fields, grouped, is_json
from .routes import VARIABLE, Operation, Parameter, Schema

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_PUNCTUATION = "/%:@!$&'()*+,;=?[]"


def escaped(target: str) -> str:
    """A path as a user writes it, fit to be sent."""
    return quote(target, _PUNCTUATION)


def _alternatives(schema: Schema) -> list[Schema]:
    return [schema, *(one for key in ("anyOf", "oneOf") for part in schema.get(key, ()) for one in _alternatives(part))]


def _types(schema: Schema) -> set[str]:
    declared = [one.get("type", []) for one in _alternatives(schema)]
    return {name for one in declared for name in ([one] if isinstance(one, str) else one)} - {"null"}


def _properties(schema: Schema | None) -> dict[str, Schema]:
    return {name: inner for one in _alternatives(schema or {}) for name, inner in one.get("properties", {}).items()}


def _has_fields(operation: Operation) -> bool:
    if operation.body is None:
        return not operation.documented and operation.method not in ("GET", "HEAD", "DELETE", "OPTIONS")
    structured = is_json(operation.media_type) or operation.media_type in (FORM, MULTIPART, "*/*")
    return structured and _types(operation.body) <= {"object"}


def schema_of(operation: Operation) -> Schema:
    properties = {one.name: one.schema for one in operation.parameters}
    required = [one.name for one in operation.parameters if one.required]
    if operation.body is not None and _has_fields(operation):
        properties |= {name: one for name, one in _properties(operation.body).items() if name not in properties}
        first = next((one for one in _alternatives(operation.body) if "properties" in one), {})
        required += first.get("required", ()) if operation.body_required else ()
    elif operation.body is not None:
        properties["body"] = operation.body
        required += ["body"] * operation.body_required
    described = {"description": operation.description} if operation.description else {}
    required = [name for name in dict.fromkeys(required) if name in properties]
    return {"type": "object", **described, "properties": properties, "required": required}


def typed(value: Any, schema: Schema, separator: str = "") -> Any:
    """Text as its declared type, if it is one. With none declared, a whole number is taken to be a number."""
    types = _types(schema)
    if isinstance(value, dict):
        return {name: typed(item, _properties(schema).get(name, {})) for name, item in value.items()}
    if isinstance(value, list) or ("array" in types and "string" not in types):
        items = value if isinstance(value, list) else value.split(separator) if separator else [value]
        return [typed(one, next((s["items"] for s in _alternatives(schema) if "items" in s), {})) for one in items]
    if "boolean" in types and value.lower() in ("true", "false", "1", "0"):
        return value.lower() in ("true", "1")
    if types & {"integer", "number"} and "string" not in types and re.fullmatch(r"[-+]?[0-9]{1,40}", value):
        return int(value)
    if "number" in types and re.fullmatch(r"-?[0-9]{0,40}\.?[0-9]{1,40}([eE][-+]?[0-9]{1,2})?", value):
        return float(value)
    if "object" in types:
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return int(value) if not types and _INTEGER.fullmatch(value) else value


def query_of(operation: Operation, request: Request) -> dict[str, Any]:
    declared = {one.name: one for one in operation.parameters if one.place == "query"}
    given = grouped(parse_qsl(request.query, keep_blank_values=True))
    for one in declared.values():  # an object may be spread over the query, field by field
        if not one.deep and (inner := (_properties(one.schema).keys() & given.keys()) - declared.keys()):
            given[one.name] = {name: given.pop(name) for name in sorted(inner)}
    parameters = {name: declared.get(name, Parameter(name, "query")) for name in given}
    return {name: typed(given[name], one.schema, one.separator) for name, one in parameters.items()}


def body_of(operation: Operation, request: Request) -> Any:
    fields = form_fields(request)
    return content(request) if fields is None else typed(fields, operation.body or {})


def arguments_of(operation: Operation, request: Request) -> dict[str, Any]:
    in_path, args = operation.match(request) or {}, {}
    for one in operation.parameters:
        text = in_path.get(one.name) if one.place == "path" else one.place == "header" and request.header(one.name)
        if text:
            args[one.name] = typed(text, one.schema, one.separator)
    for name, value in query_of(operation, request).items():
        if name not in operation.fixed:
            args.setdefault(name, value)
    body = body_of(operation, request)
    if isinstance(body, dict) and (operation.body is None or _has_fields(operation)):
        for name, value in body.items():
            args[f"body_{name}" if name in args and not matches(value, args[name]) else name] = value
    elif body is not None:
        args["body"] = body
    return args


def _joined(value: Any, separator: str) -> str:
    return (separator or ",").join(map(as_text, value)) if isinstance(value, list) else as_text(value)


def _segment(name: str, value: Any) -> str:
    if value is None or not (text := _joined(value, ",")):
        raise ValueError(f"the argument {name} is missing, and the path needs it")
    return text.replace(".", "%2E") if text in (".", "..") else quote(text, ",")


def request_for(operation: Operation, args: Mapping[str, Any], usual: Mapping[str, str]) -> Request:
    """Raises `ValueError` if the arguments make no request."""
    parts = VARIABLE.split(operation.base + operation.path)
    path = "".join(_segment(one, args.get(one)) if index % 2 else escaped(one) for index, one in enumerate(parts))
    headers = {name.title(): value for name, value in {"Accept": f"{JSON}, */*", **usual}.items()}
    query: list[tuple[str, Any]] = list(operation.fixed.items())
    for one in operation.parameters:
        if (value := args.get(one.name)) is None or one.place == "path":
            continue
        if one.place == "header":
            headers[one.name.title()] = _joined(value, ",")
        elif isinstance(value, Mapping) and not one.deep and _properties(one.schema):
            query += [pair for name, item in value.items() for pair in flattened(name, item)]
        else:
            query += flattened(one.name, _joined(value, one.separator) if one.separator and not one.deep else value)
    names, declared = {one.name for one in operation.parameters}, _properties(operation.body)
    rest = {name: value for name, value in args.items() if name not in names or name in declared}
    rest |= {name: rest.pop(f"body_{name}") for name in names if f"body_{name}" in rest.keys() - declared.keys()}
    body = b""
    if _has_fields(operation):
        value, rest = rest if rest or operation.body_required or not operation.documented else None, {}
    else:
        value = rest.pop("body", None) if operation.body is not None else None
    if value is not None:
        files = [name for name, one in declared.items() if _is_upload(one)]
        media_type = operation.media_type or headers.get("Content-Type", JSON)
        headers["Content-Type"], body = encode(value, media_type, files)
    query += [pair for name, item in rest.items() for pair in flattened(name, item)]
    target = f"{path}?{urlencode(query, quote_via=quote)}" if query else path
    return Request(operation.method, target, list(headers.items()), body)


def _is_upload(schema: Schema) -> bool:
    options = [part for one in _alternatives(schema) for part in (one, one.get("items") or {})]
    return any(one.get("format") == "binary" or "contentMediaType" in one for one in options)
