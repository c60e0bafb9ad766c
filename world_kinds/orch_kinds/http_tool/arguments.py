"""Turn a tool's arguments into a request, and a request into a tool's arguments.

Arguments are flat: those of the path, the query and the headers, and the fields of the body. A body that has no fields
is the argument `body`. A field that shares a parameter's name takes the same value, unless `body_NAME` gives another.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from orchestrator.formats.json_schema import Schema, alternatives, items_of, properties_of, types_of
from orchestrator.net.messages import Request
from orchestrator.plugin import matches

from .bodies import FORM, JSON, MULTIPART, as_text, content, encode, flattened, form_fields, grouped, is_json
from .routes import VARIABLE, Operation, Parameter

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_INTEGER = re.compile(r"[-+]?[0-9]{1,40}")
_NUMBER = re.compile(r"-?[0-9]{0,40}\.?[0-9]{1,40}([eE][-+]?[0-9]{1,2})?")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_PUNCTUATION = "/%:@!$&'()*+,;=?[]"


def escaped(target: str) -> str:
    """Percent-encode a path as a user writes it, so that it can be sent."""
    return quote(target, _PUNCTUATION)


def _has_fields(operation: Operation) -> bool:
    """Return whether the operation's body is an object whose fields are arguments of their own."""
    if operation.body is None:
        return not operation.documented and operation.method not in ("GET", "HEAD", "DELETE", "OPTIONS")
    is_structured = is_json(operation.media_type) or operation.media_type in (FORM, MULTIPART, "*/*")
    return is_structured and types_of(operation.body) <= {"object"}


def schema_of(operation: Operation) -> Schema:
    """Return the JSON Schema of the arguments that an operation takes as a tool."""
    properties = {parameter.name: parameter.schema for parameter in operation.parameters}
    required = [parameter.name for parameter in operation.parameters if parameter.required]
    if operation.body is not None and _has_fields(operation):
        for name, field in properties_of(operation.body).items():
            properties.setdefault(name, field)
        if operation.body_required:
            required += _required_fields(operation.body)
    elif operation.body is not None:
        properties["body"] = operation.body
        if operation.body_required:
            required.append("body")

    schema: Schema = {"type": "object"}
    if operation.description:
        schema["description"] = operation.description
    schema["properties"] = properties
    schema["required"] = [name for name in dict.fromkeys(required) if name in properties]
    return schema


def _required_fields(body: Schema) -> list[str]:
    for alternative in alternatives(body):
        if "properties" in alternative:
            return list(alternative.get("required", ()))
    return []


def typed(value: Any, schema: Schema | None, separator: str = "") -> Any:
    """Convert the text in a path, a query, a header or a form to the types that its schema declares."""
    if isinstance(value, dict):
        properties = properties_of(schema)
        return {name: typed(item, properties.get(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [typed(item, items_of(schema)) for item in value]
    types = types_of(schema)
    if "array" in types and "string" not in types:
        items = value.split(separator) if separator else [value]
        return typed(items, schema)
    return _typed_text(value, types)


def _typed_text(text: str, types: set[str]) -> Any:
    """Return text as one of the types, if it is one. With no type declared, a whole number is taken as a number."""
    if "boolean" in types and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if types & {"integer", "number"} and "string" not in types and _INTEGER.fullmatch(text):
        return int(text)
    if "number" in types and _NUMBER.fullmatch(text):
        return float(text)
    if "object" in types:
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    if not types and _PLAIN_INTEGER.fullmatch(text):
        return int(text)
    return text


def query_of(operation: Operation, request: Request) -> dict[str, Any]:
    """Return the values in a request's query, with their declared types."""
    declared = {parameter.name: parameter for parameter in operation.parameters if parameter.place == "query"}
    given = grouped(parse_qsl(request.query, keep_blank_values=True))
    for parameter in declared.values():
        # An object may be spread over the query, field by field.
        spread = (properties_of(parameter.schema).keys() & given.keys()) - declared.keys()
        if spread and not parameter.deep:
            given[parameter.name] = {name: given.pop(name) for name in sorted(spread)}
    query = {}
    for name, value in given.items():
        parameter = declared.get(name, Parameter(name, "query"))
        query[name] = typed(value, parameter.schema, parameter.separator)
    return query


def body_of(operation: Operation, request: Request) -> Any:
    """Return a request's body. The fields of a form get their declared types."""
    fields = form_fields(request)
    if fields is None:
        return content(request)
    return typed(fields, operation.body)


def arguments_of(operation: Operation, request: Request) -> dict[str, Any]:
    """Return the arguments of the tool call that a request stands for."""
    args = _path_and_header_arguments(operation, request)
    for name, value in query_of(operation, request).items():
        if name not in operation.fixed:
            args.setdefault(name, value)
    body = body_of(operation, request)
    if isinstance(body, dict) and (operation.body is None or _has_fields(operation)):
        for name, value in body.items():
            if name in args and not matches(value, args[name]):
                args[f"body_{name}"] = value
            else:
                args[name] = value
    elif body is not None:
        args["body"] = body
    return args


def _path_and_header_arguments(operation: Operation, request: Request) -> dict[str, Any]:
    in_path = operation.match(request) or {}
    args = {}
    for parameter in operation.parameters:
        text = None
        if parameter.place == "path":
            text = in_path.get(parameter.name)
        elif parameter.place == "header":
            text = request.header(parameter.name)
        if text:
            args[parameter.name] = typed(text, parameter.schema, parameter.separator)
    return args


def request_for(operation: Operation, args: Mapping[str, Any], usual: Mapping[str, str]) -> Request:
    """Return the request for a tool call, with the `usual` headers. Raises `ValueError` if the arguments make none."""
    target = _path_for(operation, args)
    headers = {name.title(): value for name, value in {"Accept": f"{JSON}, */*", **usual}.items()}
    query: list[tuple[str, Any]] = list(operation.fixed.items())
    for parameter in operation.parameters:
        value = args.get(parameter.name)
        if value is None or parameter.place == "path":
            continue
        if parameter.place == "header":
            headers[parameter.name.title()] = _joined(value, ",")
        else:
            query += _query_pairs(parameter, value)

    payload, left_over = _split_off_body(operation, args)
    body = b""
    if payload is not None:
        uploads = [name for name, field in properties_of(operation.body).items() if _is_upload(field)]
        media_type = operation.media_type or headers.get("Content-Type", JSON)
        headers["Content-Type"], body = encode(payload, media_type, uploads)

    query += _spread(left_over)
    if query:
        target += "?" + urlencode(query, quote_via=quote)
    return Request(operation.method, target, list(headers.items()), body)


def _path_for(operation: Operation, args: Mapping[str, Any]) -> str:
    path = ""
    # The pieces alternate between literal text and the name of a variable.
    for index, piece in enumerate(VARIABLE.split(operation.base + operation.path)):
        if index % 2:
            path += _segment(piece, args.get(piece))
        else:
            path += escaped(piece)
    return path


def _segment(name: str, value: Any) -> str:
    text = _joined(value, ",")
    if value is None or not text:
        raise ValueError(f"the argument {name} is missing, and the path needs it")
    if text in (".", ".."):
        return text.replace(".", "%2E")
    return quote(text, ",")


def _joined(value: Any, separator: str) -> str:
    if isinstance(value, list):
        return separator.join(as_text(item) for item in value)
    return as_text(value)


def _query_pairs(parameter: Parameter, value: Any) -> list[tuple[str, Any]]:
    if not parameter.deep:
        if isinstance(value, Mapping) and properties_of(parameter.schema):
            return _spread(value)
        if parameter.separator:
            value = _joined(value, parameter.separator)
    return list(flattened(parameter.name, value))


def _spread(fields: Mapping[str, Any]) -> list[tuple[str, Any]]:
    pairs: list[tuple[str, Any]] = []
    for name, value in fields.items():
        pairs += flattened(name, value)
    return pairs


def _split_off_body(operation: Operation, args: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the body to send, or None for no body, and the arguments that are neither in it nor parameters."""
    parameter_names = [parameter.name for parameter in operation.parameters]
    fields = properties_of(operation.body)
    rest = {name: value for name, value in args.items() if name not in parameter_names or name in fields}
    for name in parameter_names:
        override = f"body_{name}"
        if override in rest and override not in fields:
            rest[name] = rest.pop(override)

    if _has_fields(operation):
        if rest or operation.body_required or not operation.documented:
            return rest, {}
        return None, {}
    if operation.body is None:
        return None, rest
    return rest.pop("body", None), rest


def _is_upload(schema: Schema) -> bool:
    """Return whether a field takes a file, or a list of files."""
    for alternative in alternatives(schema):
        for candidate in (alternative, alternative.get("items") or {}):
            if candidate.get("format") == "binary" or "contentMediaType" in candidate:
                return True
    return False
