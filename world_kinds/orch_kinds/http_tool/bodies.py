"""Turns values into the bytes of a body, and back."""

import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email import message_from_bytes, policy
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode
from uuid import uuid4

from orchestrator.net.messages import Request, Response
from orchestrator.plugin import jsonable

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
MOST_BYTES = 8 << 20

_CHARSET = re.compile(r'charset="?([\w-]+)')
_NESTED_NAME = re.compile(r"[^\[\]]+(\[[^\[\]]+\]){1,8}")
_NAME_PART = re.compile(r"[^\[\]]+")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().endswith(("/json", "+json"))


def as_text(value: Any) -> str:
    """Return text as it is, and any other value as JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(jsonable(value), ensure_ascii=False)


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    return as_text(value).encode()


def _text_or_size(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"<{len(data)} bytes>"


def _looks_like_json(data: bytes) -> bool:
    return data.lstrip().startswith((b"{", b"["))


def content(message: Request | Response) -> Any:
    """Return the JSON value that the body holds, or else its text. An empty body gives None."""
    data = message.body
    if message.header("content-encoding").lower() in ("gzip", "deflate"):
        with suppress(zlib.error):
            data = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(data, MOST_BYTES)
    if is_json(message.media_type) or _looks_like_json(data):
        with suppress(ValueError, RecursionError):
            return jsonable(json.loads(data))
    charset = _CHARSET.search(message.header("content-type"))
    if charset:
        with suppress(LookupError, ValueError):
            return data.decode(charset[1]) or None
    return _text_or_size(data) or None


def grouped(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """Return the fields of a query or a form. A name that is repeated gets a list, and `a[b]=c` becomes a mapping."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        mapping, key = _place_of(name, fields)
        earlier = mapping.get(key)
        if earlier is None:
            mapping[key] = value
        elif isinstance(earlier, list):
            earlier.append(value)
        else:
            mapping[key] = [earlier, value]
    return fields


def _place_of(name: str, fields: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Return the mapping and the key where a field belongs. A name stays whole if a plain value is in its way."""
    if not _NESTED_NAME.fullmatch(name):
        return fields, name
    *outer_keys, key = _NAME_PART.findall(name)
    mapping = fields
    for outer_key in outer_keys:
        mapping = mapping.setdefault(outer_key, {})
        if not isinstance(mapping, dict):
            return fields, name
    return mapping, key


def form_fields(request: Request) -> dict[str, Any] | None:
    """Return the fields of a form, or None if the body is not one. Some clients call any body a form, JSON included."""
    if request.media_type == MULTIPART:
        return grouped(_multipart_fields(request))
    if request.media_type == FORM and b"=" in request.body and not _looks_like_json(request.body):
        return grouped(parse_qsl(request.body.decode(errors="replace"), keep_blank_values=True))
    return None


def _multipart_fields(request: Request) -> list[tuple[str, str]]:
    head = f"Content-Type: {request.header('content-type')}\r\n\r\n".encode()
    message: Any = message_from_bytes(head + request.body, policy=policy.HTTP)
    pairs = []
    for part in message.iter_parts():
        name = part.get_param("name", "", "content-disposition")
        data = part.get_payload(decode=True) or b""
        pairs.append((str(name), _text_or_size(data)))
    return pairs


def flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the names and values that carry a value in a query or a form. This undoes `grouped`."""
    if value is None:
        return
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from flattened(f"{name}[{key}]", item)
        return
    items = value if isinstance(value, list) else [value]
    for item in items:
        if isinstance(item, bytes):
            yield name, item
        else:
            yield name, as_text(item)


def encode(value: Any, media_type: str, files: list[str]) -> tuple[str, bytes]:
    """Return the Content-Type and the body for a value. `files` are the fields of a form that are uploads."""
    if media_type in (FORM, MULTIPART) and isinstance(value, Mapping):
        pairs: list[tuple[str, Any]] = []
        for name, item in value.items():
            pairs += flattened(name, item)
        if media_type == FORM:
            return FORM, urlencode(pairs).encode()
        return _encode_multipart(pairs, files)
    if isinstance(value, bytes):
        return media_type, value
    if "*" in media_type:
        media_type = JSON
    if is_json(media_type):
        return media_type, json.dumps(jsonable(value)).encode()
    return media_type, _as_bytes(value)


def _encode_multipart(pairs: list[tuple[str, Any]], files: list[str]) -> tuple[str, bytes]:
    boundary = uuid4().hex
    body = b""
    for name, value in pairs:
        disposition = f'form-data; name="{quote(name, "[] ")}"'
        if name in files or isinstance(value, bytes):
            disposition += f'; filename="{quote(name)}"'
        body += f"--{boundary}\r\nContent-Disposition: {disposition}\r\n\r\n".encode()
        body += _as_bytes(value) + b"\r\n"
    body += f"--{boundary}--\r\n".encode()
    return f"{MULTIPART}; boundary={boundary}", body
