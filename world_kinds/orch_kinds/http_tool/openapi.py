"""Read the operations out of an OpenAPI 3.0 or 3.1 document.

A `$ref` may lead to another file beside the document, but nothing on another host is ever fetched. Each reference is
written out in place, so the rest of the kind sees only plain JSON Schema.
"""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from orchestrator.formats.json_schema import COMBINATORS, Schema, convert_subschemas, look_up, merge_all_of
from orchestrator.plugin import WorldUsageError, parse_data

from .bodies import FORM, MULTIPART, is_json
from .routes import VARIABLE, Operation, Parameter, name_for

_SUCCESS = re.compile(r"2\d\d")
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_SEPARATORS = {"form": ",", "simple": ",", "spaceDelimited": " ", "pipeDelimited": "|"}
_RESERVED_HEADERS = ("accept", "content-type", "authorization")
_OPENAPI_KEYWORDS = ("nullable", "example", "xml")
_DEEPEST = 5  # References are written out, which could otherwise make a schema of any size.


class Document:
    """An OpenAPI document. `read` returns the bytes of the file `name`, and of any other that a `$ref` names."""

    def __init__(self, name: str, read: Callable[[str], bytes]) -> None:
        self._name = name
        self._read = read
        self._files: dict[str, Any] = {}

    def operations(self) -> list[Operation]:
        root = self._root()
        paths = root.get("paths")
        if not isinstance(paths, dict):
            return []
        operations: list[Operation] = []
        for path, item in paths.items():
            try:
                if path.startswith("/"):
                    operations += self._operations_at(path, item, root)
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise WorldUsageError(
                    f"{self._name}: the entry for {path} is not valid OpenAPI ({error!r}). Mend the document."
                ) from None
        return operations

    def _root(self) -> dict[str, Any]:
        root = self._file(self._name)
        if isinstance(root, dict) and str(root.get("openapi")).startswith("3."):
            return root
        advice = "Check `openapi`"
        if isinstance(root, dict) and "swagger" in root:
            advice = "Convert it from Swagger 2"
        raise WorldUsageError(f"{self._name} is not an OpenAPI 3 document. {advice}, or give each tool its route.")

    def _file(self, name: str) -> Any:
        if name not in self._files:
            data = self._read(name)
            try:
                self._files[name] = parse_data(name, data)
            except ValueError as error:
                raise WorldUsageError(f"{name} is neither JSON nor YAML. Check `openapi`.\n{error}") from None
        return self._files[name]

    def _follow(self, node: Any, file: str) -> tuple[Any, str]:
        """Follow a node's references to their end. Return what is there, and the name of the file that holds it."""
        seen = set()
        while _is_reference(node):
            reference = node["$ref"]
            where = f"{file}: the $ref {reference}"
            other_file, _, pointer = reference.partition("#")
            if urlsplit(other_file).netloc:
                raise WorldUsageError(f"{where} is on another host, which is never asked. Bundle the document.")
            if (file, reference) in seen:
                raise WorldUsageError(f"{where} leads back to itself. Mend the document.")
            seen.add((file, reference))
            if other_file:
                file = posixpath.normpath(posixpath.join(posixpath.dirname(file), other_file))
            document = self._file(file)
            try:
                target = look_up(f"#{pointer}", document)
            except LookupError:
                raise WorldUsageError(f"{where} leads nowhere. Mend the document.") from None
            if not isinstance(target, dict):
                return target, file
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            node = {**target, **siblings}
        return node, file

    def _operations_at(self, path: str, item: Any, root: dict[str, Any]) -> Iterator[Operation]:
        item, item_file = self._follow(item, self._name)
        for method in item or ():
            if method not in _METHODS:
                continue
            entry, entry_file = self._follow(item[method] or {}, item_file)
            # Each source of parameters overrides those before it.
            declared = [
                *Operation.of(f"GET {path}").parameters,
                *self._parameters(item, item_file),
                *self._parameters(entry, entry_file),
            ]
            parameters = {(parameter.name, parameter.place): parameter for parameter in declared}
            request_body, body_file = self._follow(entry.get("requestBody") or {}, entry_file)
            media_type, body = self._body(request_body, body_file)
            yield Operation(
                name=str(entry.get("operationId") or name_for(method, path)),
                method=method.upper(),
                path=path,
                base=_base_path(entry.get("servers") or item.get("servers") or root.get("servers")),
                parameters=list(parameters.values()),
                media_type=media_type,
                body=body,
                success=_success_status(entry),
                body_required=bool(request_body.get("required")),
                documented=True,
                description=entry.get("description") or entry.get("summary") or "",
            )

    def _body(self, request_body: dict[str, Any], file: str) -> tuple[str, Schema | None]:
        """Return the media type in which to send a body, and the body's schema."""
        content = request_body.get("content")
        if not content:
            return "", None
        media_type = min(content, key=_preference)
        media = content[media_type] or {}
        return media_type, self._schema(media.get("schema"), file)

    def _parameters(self, owner: dict[str, Any], file: str) -> Iterator[Parameter]:
        """Yield the parameters of a path or an operation that are a tool's arguments."""
        for listed in owner.get("parameters") or ():
            entry, entry_file = self._follow(listed, file)
            name = str(entry["name"])
            place = entry["in"].lower()
            if place == "cookie" or (place == "header" and name.lower() in _RESERVED_HEADERS):
                continue
            yield Parameter(
                name=name,
                place=place,
                schema=self._parameter_schema(entry, entry_file),
                required=place == "path" or bool(entry.get("required")),
                separator=_separator(entry, place),
                deep=entry.get("style") == "deepObject",
            )

    def _parameter_schema(self, entry: dict[str, Any], file: str) -> Schema:
        holder = entry
        if entry.get("content"):
            holder = next(iter(entry["content"].values()))
        schema = self._schema(holder.get("schema"), file)
        if "example" in entry:
            schema["examples"] = [entry["example"]]
        return schema

    def _schema(self, written: Any, file: str, above: tuple[str, ...] = (), depth: int = 0) -> Schema:
        """Return plain JSON Schema with no references. Where a schema would hold itself, only its type is given.

        `above` has the references that are being written out around this schema.
        """
        node, file = self._follow(written, file)
        if not isinstance(node, dict):
            return {}
        if _is_reference(written):
            address = file + "#" + written["$ref"].partition("#")[2]
            if address in above or depth > _DEEPEST:
                return {"type": node.get("type", "object")}
            above = (*above, address)

        def write_out(keyword: str, subschema: Any) -> Schema:
            if keyword in COMBINATORS:
                return self._schema(subschema, file, above, depth)
            return self._schema(subschema, file, above, depth + 1)

        schema = {keyword: value for keyword, value in node.items() if keyword not in _OPENAPI_KEYWORDS}
        schema.update(convert_subschemas(node, write_out))
        if "properties" in schema:
            schema["properties"] = _writable(schema["properties"])
            schema.setdefault("type", "object")
        if not isinstance(schema.get("required", []), list):
            del schema["required"]
        return _from_openapi_dialect(merge_all_of(schema), node)


def _is_reference(node: Any) -> bool:
    return isinstance(node, dict) and isinstance(node.get("$ref"), str)


def _writable(properties: dict[str, Schema]) -> dict[str, Schema]:
    return {name: schema for name, schema in properties.items() if not schema.get("readOnly")}


def _preference(media_type: str) -> int:
    """Rank the media types in which a body may be sent, with the best lowest."""
    if is_json(media_type):
        return 0
    return {FORM: 1, MULTIPART: 2}.get(media_type, 3)


def _success_status(entry: dict[str, Any]) -> int:
    statuses = [int(status) for status in entry.get("responses") or () if _SUCCESS.fullmatch(str(status))]
    return min(statuses, default=200)


def _separator(entry: dict[str, Any], place: str) -> str:
    """Return what joins the items of an array parameter, or nothing if its name is repeated for each item."""
    style = entry.get("style", "form")
    if place == "query" and entry.get("explode", style == "form"):
        return ""
    return _SEPARATORS.get(style, ",")


def _from_openapi_dialect(schema: Schema, node: dict[str, Any]) -> Schema:
    """Put into standard JSON Schema what `node` says in the dialect of OpenAPI 3.0."""
    if node.get("nullable") is True and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    if "example" in node:
        schema.setdefault("examples", [node["example"]])
    if not isinstance(schema.get("examples", []), list):
        del schema["examples"]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool):
            is_exclusive = schema.pop(flag)
            if is_exclusive and bound in schema:
                schema[flag] = schema.pop(bound)
    return schema


def _base_path(servers: Any) -> str:
    """Return the path of the first server's URL, with each variable at its default."""
    if not servers:
        return ""
    variables = servers[0].get("variables") or {}

    def default_of(match: re.Match[str]) -> str:
        return str(variables.get(match[1], {}).get("default", ""))

    path = urlsplit(VARIABLE.sub(default_of, servers[0]["url"])).path
    return posixpath.normpath("/" + path.strip("/")).rstrip("/")
