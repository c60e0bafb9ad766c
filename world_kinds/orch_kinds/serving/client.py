"""Requests that orch makes itself."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress

import h11

from .messages import CHUNK, LONGEST_HEAD, Request, Response, decoded, encoded


def fetch(connect: Callable[[], socket.socket], request: Request, seconds: float) -> Response:
    """One whole exchange. Raises `TimeoutError`, `ConnectionError`, or `ValueError` for what HTTP cannot carry."""
    deadline = time.monotonic() + seconds
    parser = h11.Connection(h11.CLIENT, LONGEST_HEAD)
    usual = {"Host": "localhost", "Connection": "close"}
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        usual["Content-Length"] = str(len(request.body))
    headers = [*((name, value) for name, value in usual.items() if not request.header(name)), *request.headers]
    try:
        head = h11.Request(method=request.method, target=request.target, headers=encoded(headers))
        data = b"".join(parser.send(event) or b"" for event in (head, h11.Data(request.body), h11.EndOfMessage()))
    except h11.LocalProtocolError as error:
        raise ValueError(str(error)) from None
    with connect() as connection:
        connection.settimeout(seconds)
        with suppress(ConnectionError):  # it may answer without reading all of the body
            connection.sendall(data)
        try:
            return _read(parser, connection, deadline)
        except h11.RemoteProtocolError:
            raise ConnectionError("the connection ended without a whole answer") from None


def _read(parser: h11.Connection, connection: socket.socket, deadline: float) -> Response:
    response, body = Response(0), bytearray()
    while True:
        event = parser.next_event()
        if isinstance(event, h11.Response):
            response = Response(event.status_code, decoded(event.headers))
        elif isinstance(event, h11.Data):
            body += event.data
        elif isinstance(event, h11.EndOfMessage):
            return Response(response.status, response.headers, bytes(body))
        elif event is h11.NEED_DATA:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError("timed out")
            connection.settimeout(left)
            parser.receive_data(connection.recv(CHUNK))
        elif not isinstance(event, h11.InformationalResponse):
            raise ConnectionError("the connection ended without an answer")
