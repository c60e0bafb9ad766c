"""The gateway's HTTP, on one connection from the sandbox."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from http.client import responses
from typing import Any

import h11

from orchestrator.errors import WorldUnavailable
from orchestrator.sandbox.channel import Channel

from .exchange import Ask, Reply

MAX_REQUEST = 64 << 20


def _next(parser: h11.Connection, channel: Channel) -> Any:
    while (event := parser.next_event()) is h11.NEED_DATA:
        if parser.they_are_waiting_for_100_continue:
            channel.sendall(parser.send(h11.InformationalResponse(status_code=100, headers=[])) or b"")
        parser.receive_data(channel.recv(1 << 16))
    return event


def _reply_to(head: h11.Request, data: bytes, handle: Callable[[Ask], Reply]) -> Reply:
    _, provider, rest = [*head.target.decode("latin-1").split("/", 2), "", ""][:3]
    try:
        body = json.loads(data or b"{}")
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        return Reply.error(400, f"orch's gateway takes one JSON object of up to {MAX_REQUEST >> 20} MB")
    headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
    return handle(Ask("agent", provider, f"/{rest}", body, head.method.decode(), headers))


def _send(parser: h11.Connection, channel: Channel, reply: Reply) -> None:
    data = b"" if reply.stream else json.dumps(reply.body).encode()
    framing = {"content-type": "application/json", "content-length": str(len(data))}
    headers = {**reply.headers, **({"content-type": "text/event-stream"} if reply.stream else framing)}
    head = h11.Response(status_code=reply.status, headers=list(headers.items()), reason=responses.get(reply.status, ""))
    chunks: Iterable[bytes] = reply.stream or [data]
    unsent = parser.send(head) or b""
    try:
        for chunk in chunks:
            channel.sendall(unsent + (parser.send(h11.Data(chunk)) or b""))
            unsent = b""
    finally:
        if reply.stream:
            reply.stream.close()
    channel.sendall(unsent + (parser.send(h11.EndOfMessage()) or b""))


def serve(channel: Channel, handle: Callable[[Ask], Reply]) -> None:
    parser = h11.Connection(h11.SERVER)
    with suppress(OSError, WorldUnavailable, h11.ProtocolError):
        while isinstance(head := _next(parser, channel), h11.Request):
            data = bytearray()
            while isinstance(event := _next(parser, channel), h11.Data):
                data += event.data[: MAX_REQUEST - len(data)]
            _send(parser, channel, _reply_to(head, bytes(data), handle))
            parser.start_next_cycle()
