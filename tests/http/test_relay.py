"""The relay, between two real sockets that the test speaks through byte by byte."""

import socket
from types import SimpleNamespace

import pytest

from orch_kinds.serving.relay import Relay
from orch_kinds.serving.watch import Watch
from orchestrator.net.messages import Response


class Noting(Watch):
    def __init__(self, seen):
        self.chunk, self.broken = seen.append, seen.append
        self.end = lambda: seen.append("end")


@pytest.fixture
def wire():
    def observe(request):
        wire.seen.append(request)
        watch = Noting(wire.seen)
        watch.answer = Response(503, [("Retry-After", "1")], b"later") if request.path == "/canned" else None
        return watch

    def accept():
        accepted.append(listener.accept()[0])
        accepted[-1].settimeout(10)
        return accepted[-1]

    accepted = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        relay = Relay(SimpleNamespace(connect=lambda: socket.create_connection(listener.getsockname())), observe)
        with relay.serve(None) as client:
            client.settimeout(10)
            wire = SimpleNamespace(client=client, accept=accept, seen=[], relay=relay)
            yield wire
    for connection in accepted:
        connection.close()


def expect(connection, data):
    got = b""
    while len(got) < len(data) and (more := connection.recv(len(data) - len(got))):
        got += more
    assert got == data


def passes(source, target, data):
    source.sendall(data)
    expect(target, data)


def test_bytes_pass_unchanged_on_a_connection_that_is_kept_alive(wire):
    request = (
        b"PURGE /a%2Fb?x=1&x=%20 HTTP/1.1\r\nHost: h\r\nX-odd: \xe9\r\nX-odd: 2\r\nContent-Length: 2\r\n\r\n\0\xff"
    )
    response = b"HTTP/1.1 299 Quite Fine\r\nSet-Cookie: a\r\nset-cookie: b\r\nContent-Length: 2\r\n\r\nhi"
    for _ in range(2):
        wire.client.sendall(request)
        expect(service := wire.accept(), request)
        passes(service, wire.client, response)
        assert (wire.seen[-3].body, wire.seen[-2:]) == (b"\0\xff", [b"hi", "end"])


def test_both_bodies_stream_at_once(wire):
    head = b"POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
    wire.client.sendall(head)
    expect(service := wire.accept(), head)
    passes(service, wire.client, b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nA\r\n")
    passes(wire.client, service, b"1\r\nb\r\n0\r\nX-Sum: 2\r\n\r\n")
    passes(service, wire.client, b"1\r\nB\r\n0\r\n\r\n")
    assert (wire.seen[0].whole, wire.seen[1:]) == (False, [b"A", b"B", "end"])


def test_a_client_that_expects_a_100_gets_exactly_one(wire):
    head = b"PUT / HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n"
    wire.client.sendall(head)
    expect(wire.client, b"HTTP/1.1 100 Continue\r\n\r\n")
    wire.client.sendall(b"x")
    expect(service := wire.accept(), head + b"x")
    service.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    passes(service, wire.client, b"HTTP/1.1 204 No Content\r\n\r\n")


def test_an_upgrade_becomes_a_tunnel(wire):
    head = b"GET / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    wire.client.sendall(head)
    expect(service := wire.accept(), head)
    passes(service, wire.client, b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n\x81first")
    passes(wire.client, service, b"\x82back")
    assert wire.seen[1:] == ["end"]


def test_an_endless_stream_ends_when_its_client_leaves(wire):
    wire.client.sendall(head := b"GET / HTTP/1.1\r\nHost: h\r\n\r\n")
    expect(service := wire.accept(), head)
    passes(service, wire.client, b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\ndata: 1\n\n\r\n")
    wire.client.close()
    assert wire.relay.drain(10)
    assert (service.recv(1), wire.seen[-1]) == (b"", "end")


def test_an_observer_answers_in_the_services_place_and_a_drop_stays_a_drop(wire):
    wire.client.sendall(b"GET /canned HTTP/1.1\r\nHost: h\r\n\r\n")
    expect(wire.client, b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Length: 5\r\n\r\nlater")
    wire.client.sendall(b"GET / HTTP/1.1\r\nHost: h\r\n\r\n")
    wire.accept().close()
    assert (wire.client.recv(1), wire.seen[-1]) == (b"", "the service dropped the connection")
