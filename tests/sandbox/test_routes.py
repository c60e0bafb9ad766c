import hashlib
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from support import wait_until

from orchestrator.lease.runtime import WorldRuntime
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup

SIZE = 6 << 20  # several windows
DATA = random.Random(1).randbytes(SIZE)
DIGEST = hashlib.sha256(DATA).hexdigest()
START = f"""
import hashlib, random, threading
data = random.Random(1).randbytes({SIZE})
peer = socket.create_connection(("127.0.0.1", PORT))
def received():
    return hashlib.sha256(peer.makefile("rb").read()).hexdigest()
def send():
    peer.sendall(data)
    peer.shutdown(socket.SHUT_WR)
"""


@pytest.fixture
def testbed(library, inside, isolation):
    with ExitStack() as stack:
        yield Workspace(library.path, None).open(stack, ReporterGroup())


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        yield listener


def route(lease, server):
    port = WorldRuntime(lease.programs, lease.recorder, lease.clock, "db").route(
        lambda _: socket.create_connection(server.getsockname())
    )
    return START.replace("PORT", str(port))


def received(peer):
    with peer.makefile("rb") as file:
        return hashlib.sha256(file.read()).hexdigest()


def test_a_route_carries_large_transfers_and_half_closes_both_ways(testbed, server, inside):
    def listens_first():
        with server.accept()[0] as peer:
            digest = received(peer)
            peer.sendall(DATA)
            return digest

    def speaks_first():
        with server.accept()[0] as peer:
            peer.sendall(DATA)
            peer.shutdown(socket.SHUT_WR)
            return received(peer)

    def echoes():
        with server.accept()[0] as peer:
            while data := peer.recv(1 << 16):
                peer.sendall(data)
        return DIGEST

    exchanges = {
        listens_first: "send(); answer = received()",
        speaks_first: "answer = received(); send()",
        echoes: "threading.Thread(target=send).start(); answer = received()",
    }
    with testbed.lease() as lease:
        start, threads = route(lease, server), set(threading.enumerate())
        for serve, code in exchanges.items():
            with ThreadPoolExecutor() as pool:
                outside = pool.submit(serve)
                assert (inside(lease.world, start + code).result, outside.result()) == (DIGEST, DIGEST)
        assert wait_until(lambda: set(threading.enumerate()) <= threads)


def test_the_end_of_a_lease_cuts_a_connection_whose_peer_does_not_read(testbed, server, inside):
    with testbed.lease() as lease:
        threads = set(threading.enumerate())
        call = inside(lease.world, route(lease, server) + "peer.settimeout(0.3)\nwhile True: peer.sendall(data)")
        assert "timed out" in call.detail
    assert set(threading.enumerate()) <= threads


def test_a_route_to_nowhere_closes_the_connection(testbed, inside):
    def refuse(_):
        raise ConnectionRefusedError

    with testbed.lease() as lease:
        port = WorldRuntime(lease.programs, lease.recorder, lease.clock, "db").route(refuse)
        code = f"answer = len(socket.create_connection(('127.0.0.1', {port})).recv(1))"
        assert inside(lease.world, code).result == 0


def test_a_port_that_is_kept_for_a_service_is_given_to_nothing_else_before_it_starts(testbed):
    with testbed.lease() as lease:
        runtime = WorldRuntime(lease.programs, lease.recorder, lease.clock, "db")
        kept = {runtime.free_port() for _ in range(300)}
        routes = {runtime.route(lambda _: None) for _ in range(300)}
        assert len(kept | routes) == 600
