"""Turns the HTTP requests of one connection from the sandbox into the gateway's requests, and its replies back."""

import json
from collections.abc import Callable

from orchestrator.net import server, sse
from orchestrator.net.messages import Request, Response
from orchestrator.plugin.models import ModelRequest

from .exchange import Reply

MAX_REQUEST = 64 << 20

Handler = Callable[[str, ModelRequest], Reply]
"""Returns the reply to a request for the provider of that name."""


def serve(peer: server.Peer, handle: Handler) -> None:
    server.serve(peer, lambda request: _to_response(_reply_to(request, handle)), MAX_REQUEST)


def _reply_to(request: Request, handle: Handler) -> Reply:
    try:
        body = json.loads(request.body or b"{}")
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        return Reply.unrouted(400, f"orch's gateway takes one JSON object of up to {MAX_REQUEST >> 20} MB")
    provider, _, path = request.target.removeprefix("/").partition("/")
    headers = {name.lower(): value for name, value in request.headers}
    return handle(provider, ModelRequest(f"/{path}", body, request.method, headers))


def _to_response(reply: Reply) -> Response | server.StreamingResponse:
    headers = list(reply.headers.items())
    if reply.stream:
        return server.StreamingResponse(reply.status, [*headers, ("content-type", sse.MEDIA_TYPE)], reply.stream)
    return Response(reply.status, [*headers, ("content-type", "application/json")], json.dumps(reply.body).encode())
