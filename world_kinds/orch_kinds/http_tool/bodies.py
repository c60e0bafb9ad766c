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

from orch_kinds.serving.messages import Request, Response
from orchestrator.plugin import jsonable

JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
MOST_BYTES = 8 << 20


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().endswith(("/json", "+json"))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(jsonable(value), ensure_ascii=False)


def _readable(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"<{len(data)} bytes>"


def content(message: Request | Response) -> Any:
    """A JSON value if the body holds one, and otherwise its text. None if it is empty."""
    data = message.body
    if message.header("content-encoding").lower() in ("gzip", "deflate"):
        with suppress(zlib.error):
            data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, MOST_BYTES)
    if is_json(message.media_type) or data.lstrip()[:1] in (b"{", b"["):
        with suppress(ValueError, RecursionError):
            return jsonable(json.loads(data))
    if charset := re.search(r'charset="?([\w-]+)', message.header("content-type")):
        with suppress(LookupError, ValueError):
            return data.decode(charset[1]) or None
    return _readable(data) or None


def grouped(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """A name that is repeated has a list, and `a[b]=c` becomes a mapping."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        within, key = fields, name
        if re.fullmatch(r"[^\[\]]+(\[[^\[\]]+\]){1,8}", name):
            *outer, key = re.findall(r"[^\[\]]+", name)
            for part in outer:
                if not isinstance(within := within.setdefault(part, {}), dict):
                    within, key = fields, name
                    break
        earlier = within.get(key)
        within[key] = value if earlier is None else [*(earlier if isinstance(earlier, list) else [earlier]), value]
    return fields


def form_fields(request: Request) -> dict[str, Any] | None:
    """None if it is not a form. Some clients call any body one, JSON included."""
    if request.media_type == FORM and request.body.lstrip()[:1] not in (b"{", b"[") and b"=" in request.body:
        return grouped(parse_qsl(request.body.decode(errors="replace"), keep_blank_values=True))
    if request.media_type != MULTIPART:
        return None
    head = f"Content-Type: {request.header('content-type')}\r\n\r\n".encode()
    parts: Any = message_from_bytes(head + request.body, policy=policy.HTTP).iter_parts()
    names = ((one.get_param("name", "", "content-disposition"), one.get_payload(decode=True)) for one in parts)
    return grouped([(str(name), _readable(data or b"")) for name, data in names])


def flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from flattened(f"{name}[{key}]", item)
    elif value is not None:
        for item in value if isinstance(value, list) else [value]:
            yield name, item if isinstance(item, bytes) else as_text(item)


def encode(value: Any, media_type: str, files: list[str]) -> tuple[str, bytes]:
    """The Content-Type and the body. `files` are the fields of a form that are uploads."""
    if media_type in (FORM, MULTIPART) and isinstance(value, Mapping):
        pairs = [pair for name, item in value.items() for pair in flattened(name, item)]
        return (FORM, urlencode(pairs).encode()) if media_type == FORM else _multipart(pairs, files)
    if not isinstance(value, bytes) and (is_json(media_type) or "*" in media_type):
        return JSON if "*" in media_type else media_type, json.dumps(jsonable(value)).encode()
    return media_type, value if isinstance(value, bytes) else as_text(value).encode()


def _multipart(pairs: list[tuple[str, Any]], files: list[str]) -> tuple[str, bytes]:
    boundary, body = uuid4().hex, b""
    for name, value in pairs:
        upload = f'; filename="{quote(name)}"' if name in files or isinstance(value, bytes) else ""
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{quote(name, "[] ")}"{upload}\r\n\r\n'
        body += head.encode() + (value if isinstance(value, bytes) else value.encode()) + b"\r\n"
    return f"{MULTIPART}; boundary={boundary}", body + f"--{boundary}--\r\n".encode()
