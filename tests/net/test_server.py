import socket
import threading

import pytest

from orchestrator.net.messages import Response
from orchestrator.net.server import StreamingResponse, serve


def echo(request):
    return Response(200, body=f"{request.target} {request.whole} ".encode() + request.body)


@pytest.fixture
def connect():
    """Gives a function that serves a handler, and returns the client's socket."""
    client, server = socket.socketpair()
    client.settimeout(20)

    def run(handle):
        with server:
            serve(server, handle, max_body=5)

    def start(handle):
        threading.Thread(target=run, args=(handle,), daemon=True).start()
        return client

    with client:
        yield start


def answers(client, requests):
    client.sendall(requests)
    client.shutdown(socket.SHUT_WR)
    with client.makefile("rb") as stream:
        return stream.read()


def post(target, body):
    return b"POST %b HTTP/1.1\r\nHost: a.test\r\nContent-Length: %d\r\n\r\n%b" % (target, len(body), body)


def test_a_long_body_is_cut_and_the_connection_serves_the_next_request(connect):
    assert answers(connect(echo), post(b"/a", b"1234567") + post(b"/b", b"12345")) == (
        b"HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\n/a False 12345"
        b"HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\n/b True 12345"
    )


def test_a_client_that_waits_is_asked_for_its_body(connect):
    client = connect(echo)
    client.sendall(b"POST / HTTP/1.1\r\nHost: a.test\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
    assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    assert answers(client, b"hi").endswith(b"/ True hi")


def test_a_head_request_gets_the_length_and_no_body(connect):
    answer = answers(connect(echo), b"HEAD / HTTP/1.1\r\nHost: a.test\r\n\r\n")
    assert answer == b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n"


def test_what_is_not_http_gets_400(connect):
    assert answers(connect(echo), b"hello\r\n\r\n").startswith(b"HTTP/1.1 400 ")


def test_a_stream_is_sent_as_it_comes_and_closed_when_the_client_leaves(connect):
    left, closed = threading.Event(), threading.Event()

    def chunks():
        try:
            yield b"first"
            left.wait(20)
            while True:
                yield b"more"
        finally:
            closed.set()

    stream = chunks()
    client = connect(lambda request: StreamingResponse(200, [], stream))
    client.sendall(post(b"/", b""))
    assert client.recv(1000).endswith(b"5\r\nfirst\r\n")
    client.close()
    left.set()
    assert closed.wait(20)
