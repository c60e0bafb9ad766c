"""Reads the operations out of an OpenAPI 3.0 or 3.1 document. Nothing that it points to is ever fetched."""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from orchestrator.plugin import WorldUsageError, parse_data

from .bodies import FORM, MULTIPART, is_json
from .routes import VARIABLE, Operation, Parameter, Schema, name_for

_SUCCESS = re.compile(r"2\d\d")
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_SEPARATORS = {"form": ",", "simple": ",", "spaceDelimited": " ", "pipeDelimited": "|"}
_NOT_ARGUMENTS = ("accept", "content-type", "authorization")
_DEEPEST = 5  # references are written out, which could otherwise make a schema of any size


class Document:
    def __init__(self, name: str, read: Callable[[str], bytes]) -> None:
        """`read` gives this file, and any other that a `$ref` names."""
        self._name, self._read = name, read
        self._files: dict[str, Any] = {}

    def operations(self) -> list[Operation]:
        root = self._file(self._name)
        if not isinstance(root, dict) or not str(root.get("openapi")).startswith("3."):
            old = isinstance(root, dict) and "swagger" in root
            advice = "Convert it from Swagger 2" if old else "Check `openapi`"
            raise WorldUsageError(f"{self._name} is not an OpenAPI 3 document. {advice}, or give each tool its route.")
        found: list[Operation] = []
        for path, item in root["paths"].items() if isinstance(root.get("paths"), dict) else ():
            try:
                found += self._at(path, item, root) if path.startswith("/") else ()
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise WorldUsageError(
                    f"{self._name}: the entry for {path} is not valid OpenAPI ({error!r}). Mend the document."
                ) from None
        return found

    def _file(self, name: str) -> Any:
        if name not in self._files:
            data = self._read(name)
            try:
                self._files[name] = parse_data(name, data)
            except ValueError as error:
                raise WorldUsageError(f"{name} is neither JSON nor YAML. Check `openapi`.\n{error}") from None
        return self._files[name]

    def _follow(self, node: Any, file: str) -> tuple[Any, str]:
        """What a node refers to, and the file that has it."""
        seen = set()
        while isinstance(node, dict) and isinstance(ref := node.get("$ref"), str):
            complaint = f"{file}: the $ref {ref}"
            other, _, pointer = ref.partition("#")
            if urlsplit(other).netloc:
                raise WorldUsageError(f"{complaint} is on another host, which is never asked. Bundle the document.")
            if (file, ref) in seen:
                raise WorldUsageError(f"{complaint} leads back to itself. Mend the document.")
            seen.add((file, ref))
            file = posixpath.normpath(posixpath.join(posixpath.dirname(file), other)) if other else file
            target = self._file(file)
            try:
                for part in unquote(pointer).split("/")[1:]:
                    target = target[
                        int(part) if isinstance(target, list) else part.replace("~1", "/").replace("~0", "~")
                    ]
            except (LookupError, TypeError, ValueError):
                raise WorldUsageError(f"{complaint} leads nowhere. Mend the document.") from None
            node = {**target, **{k: v for k, v in node.items() if k != "$ref"}} if isinstance(target, dict) else target
        return node, file

    def _at(self, path: str, item: Any, root: dict[str, Any]) -> Iterator[Operation]:
        item, file = self._follow(item, self._name)
        for method in (key for key in item or () if key in _METHODS):
            entry, within = self._follow(item[method] or {}, file)
            parameters = {(one.name, one.place): one for one in Operation.of(f"GET {path}").parameters}
            for listed, source in ((item, file), (entry, within)):
                parameters |= {(one.name, one.place): one for one in self._parameters(listed, source)}
            body, within = self._follow(entry.get("requestBody") or {}, within)
            content = body.get("content") or {}
            media = min(content, key=lambda one: (not is_json(one), one != FORM, one != MULTIPART), default="")
            yield Operation(
                name=str(entry.get("operationId") or name_for(method, path)),
                method=method.upper(),
                path=path,
                base=_base(entry.get("servers") or item.get("servers") or root.get("servers")),
                parameters=list(parameters.values()),
                media_type=media,
                body=self._schema((content[media] or {}).get("schema"), within) if media else None,
                success=min(
                    (int(c) for c in map(str, entry.get("responses") or ()) if _SUCCESS.fullmatch(c)), default=200
                ),
                body_required=bool(body.get("required")),
                documented=True,
                description=entry.get("description") or entry.get("summary") or "",
            )

    def _parameters(self, owner: dict[str, Any], file: str) -> Iterator[Parameter]:
        for listed in owner.get("parameters") or ():
            one, within = self._follow(listed, file)
            name, place = str(one["name"]), one["in"].lower()
            if place == "cookie" or (place == "header" and name.lower() in _NOT_ARGUMENTS):
                continue
            schema = self._schema(next(iter(one.get("content", {}).values()), one).get("schema"), within)
            schema |= {"examples": [one["example"]]} if "example" in one else {}
            style = one.get("style", "form" if place == "query" else "simple")
            repeats = place == "query" and one.get("explode", style == "form")
            required = place == "path" or bool(one.get("required"))
            separator = "" if repeats else _SEPARATORS.get(style, ",")
            yield Parameter(name, place, schema, required, separator, style == "deepObject")

    def _schema(self, node: Any, file: str, above: tuple[Any, ...] = (), depth: int = 0) -> Schema:
        """Plain JSON Schema with no references. Where it would hold itself, only its type is given."""
        written = node.get("$ref") if isinstance(node, dict) else None
        node, file = self._follow(node, file)
        if not isinstance(node, dict):
            return {}
        if isinstance(written, str):
            ref = file, written.partition("#")[2]
            if ref in above or depth > _DEEPEST:
                return {"type": node.get("type", "object")}
            above = (*above, ref)
        schema = {key: value for key, value in node.items() if key not in ("allOf", "nullable", "example", "xml")}
        for key in ("items", "additionalProperties", "not"):
            if isinstance(node.get(key), dict):
                schema[key] = self._schema(node[key], file, above, depth + 1)
        for key in node.keys() & {"anyOf", "oneOf", "prefixItems"}:
            schema[key] = [self._schema(one, file, above, depth) for one in node[key]]
        if "properties" in node:
            inner = {name: self._schema(one, file, above, depth + 1) for name, one in node["properties"].items()}
            schema["properties"] = {name: one for name, one in inner.items() if not one.get("readOnly")}
            schema.setdefault("type", "object")
        if not isinstance(schema.get("required", []), list):
            del schema["required"]
        for part in (self._schema(one, file, above, depth) for one in node.get("allOf", ())):
            properties = {**part.get("properties", {}), **schema.get("properties", {})}
            required = list(dict.fromkeys([*part.get("required", ()), *schema.get("required", ())]))
            schema = {**part, **schema, **({"properties": properties} if properties else {})}
            schema |= {"required": required} if required else {}
        return _modern(schema, node)


def _modern(schema: Schema, node: dict[str, Any]) -> Schema:
    """3.0 has a dialect of its own."""
    if node.get("nullable") is True and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    if "example" in node:
        schema.setdefault("examples", [node["example"]])
    if not isinstance(schema.get("examples", []), list):
        del schema["examples"]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    return schema


def _base(servers: Any) -> str:
    if not servers:
        return ""
    variables = servers[0].get("variables") or {}
    url = VARIABLE.sub(lambda match: str(variables.get(match[1], {}).get("default", "")), servers[0]["url"])
    return posixpath.normpath("/" + urlsplit(url).path.strip("/")).rstrip("/")
