import logging
import os
import queue
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from socketserver import ThreadingTCPServer

import pytest
from support import require

from orchestrator.net.client import Client
from orchestrator.net.errors import (
    BrokenOff,
    ConnectTimedOut,
    InvalidRequest,
    NotConnected,
    TimedOut,
    TooLarge,
    UntrustedCertificate,
)
from orchestrator.net.messages import Request, Response
from orchestrator.net.server import ServerConnection

GET = Request("GET", "/")
HALF = b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"


class Server(ThreadingTCPServer):
    """Gives its answers in turn. After raw bytes, it waits for the client to leave unless `hangs_up` is set."""

    daemon_threads = True

    def __init__(self, answers, tls=None, hangs_up=False):
        super().__init__(("127.0.0.1", 0), None)
        self.answers, self.tls, self.hangs_up = list(answers), tls, hangs_up
        self.seen = []
        self.asked, self.left = threading.Event(), threading.Event()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"

    def finish_request(self, peer, _):
        with suppress(OSError), self.tls.wrap_socket(peer, server_side=True) if self.tls else peer as peer:
            connection = ServerConnection(peer)
            if head := connection.read_head():
                self.seen.append(connection.read_body(head, 1000))
                self.asked.set()
                answer = self.answers.pop(0)
                if isinstance(answer, Response):
                    connection.respond(answer)
                else:
                    peer.sendall(answer)
                    if not self.hangs_up:
                        peer.recv(1)
        self.left.set()


@pytest.fixture(autouse=True)
def no_proxy_of_the_users(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(*answers, **options):
            server = stack.enter_context(Server(answers, **options))
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture(params=["network", "socket"])
def client_of(request):
    def client_of(server, **options):
        if request.param == "network":
            return Client(server.url, **options)
        return Client("http://inside.test", connect=lambda: socket.create_connection(server.server_address), **options)

    return client_of


@pytest.fixture
def tls(tmp_path):
    require(shutil.which("openssl"), "openssl")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", "key", "-out", "cert"], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    return context


class Stop(Exception):
    pass


def stop_once(event):
    def check():
        if event.is_set():
            raise Stop

    return check


def test_a_request_goes_as_it_was_given_and_is_not_logged(start, client_of, caplog):
    caplog.set_level(logging.INFO)
    server = start(Response(201, [("Content-Type", "text/plain; charset=latin-1")], b"caf\xe9"))
    response = client_of(server).fetch(Request("POST", "/a/../b%2Fc?key=secret", [("X-Key", " k ")], b"body"))
    (seen,) = server.seen
    assert (seen.target, seen.header("x-key"), seen.body) == ("/a/../b%2Fc?key=secret", "k", b"body")
    assert (response.status, response.text) == (201, "café")
    assert "secret" not in caplog.text


def test_a_server_that_was_never_reached_is_told_from_one_that_broke_off(start, client_of):
    server = start(HALF, b"", hangs_up=True)
    for _ in range(2):
        with pytest.raises(BrokenOff):
            client_of(server).fetch(GET)
    server.shutdown()
    server.server_close()
    with pytest.raises(NotConnected, match="refused"):
        client_of(server).fetch(GET)


def test_a_check_that_raises_breaks_the_connection_off(start, client_of):
    server = start(HALF)
    with pytest.raises(Stop):
        client_of(server).fetch(GET, check=stop_once(server.asked))
    assert server.left.wait(20)


def test_a_server_that_stalls_times_out(start, client_of):
    client = client_of(start(HALF, HALF))
    with client.open(GET, timeout=1) as response, pytest.raises(TimedOut):
        response.read()
    with pytest.raises(TimedOut):
        client.fetch(GET, seconds=1)


def test_a_request_that_was_given_up_while_connecting_is_never_sent():
    sockets = queue.Queue()
    with pytest.raises(ConnectTimedOut):
        Client("http://inside.test", connect=sockets.get).fetch(GET, seconds=0)
    ours, theirs = socket.socketpair()
    sockets.put(theirs)
    with ours:
        assert ours.recv(100) == b""


def test_a_body_is_streamed_and_its_size_is_bounded(start, client_of):
    client = client_of(start(HALF, Response(200, body=b"1234"), HALF))
    with client.open(GET, timeout=20) as response:
        assert (response.head.status, next(response.chunks())) == (200, b"half")
    assert client.fetch(GET, max_bytes=4).body == b"1234"
    with pytest.raises(TooLarge):
        client.fetch(GET, max_bytes=3)


def test_only_the_named_redirects_are_followed_and_only_within_the_server(start, client_of):
    other = start()
    locations = [(307, "/b?c"), (302, "/d"), (307, other.url), (307, "http://[")]
    server = start(*(Response(status, [("Location", location)]) for status, location in locations))
    statuses = [client_of(server).fetch(Request("POST", "/a", body=b"x"), follow=[307]).status for _ in range(3)]
    assert statuses == [302, 307, 307]
    assert [(seen.target, seen.body) for seen in server.seen] == [("/a", b"x"), ("/b?c", b"x"), *[("/a", b"x")] * 2]
    assert other.seen == []


@pytest.mark.parametrize(("keep", "sent"), [(True, ["", "seat=é", ""]), (False, ["", "", ""])])
def test_cookies_go_back_whatever_their_scope_until_they_are_deleted(start, client_of, keep, sent):
    cookie = "seat=é; Secure; Domain=shop.test; Path=/other"
    answers = [Response(200, [("Set-Cookie", value)]) for value in (cookie, f"{cookie}; Max-Age=0", "a=b")]
    server = start(*answers)
    client = client_of(server, keep_cookies=keep)
    for _ in answers:
        client.fetch(GET)
    assert [seen.header("cookie") for seen in server.seen] == sent


@pytest.mark.parametrize(
    "request_",
    [
        Request("GET", "/", [("Authorization", "secret\nword")]),
        Request("GET", "/secret word"),
        Request("POST", "/", [("Content-Length", "1")], b"secret"),
    ],
)
def test_a_request_that_cannot_be_sent_is_refused_without_being_quoted(start, client_of, request_):
    with pytest.raises(InvalidRequest) as raised:
        client_of(start()).fetch(request_)
    assert "secret" not in str(raised.value)


def test_tls_is_verified_and_can_be_broken_off(start, tls, tmp_path, monkeypatch):
    server = start(HALF, tls=tls)
    with pytest.raises(UntrustedCertificate):
        Client(server.url).fetch(GET)
    assert server.left.wait(20)
    server.left.clear()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    with pytest.raises(Stop):
        Client(server.url).fetch(GET, check=stop_once(server.asked))
    assert server.left.wait(20)


def test_the_users_proxy_is_used_except_for_loopback(start, monkeypatch):
    proxy, local = start(Response(200), Response(403)), start(Response(204))
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, proxy.url.replace("//", "//me:p%40ss@"))
    assert Client("http://far.test").fetch(Request("GET", "/a")).status == 200
    with pytest.raises(NotConnected, match="your own proxy answered 403"):
        Client("https://far.test").fetch(GET)
    assert Client(local.url).fetch(GET).status == 204
    assert [seen.target for seen in proxy.seen] == ["http://far.test/a", "far.test:443"]
    assert {seen.header("proxy-authorization") for seen in proxy.seen} == {"Basic bWU6cEBzcw=="}


def test_importing_the_client_does_not_import_httpx2():
    code = "import sys, orchestrator.net.client; sys.exit('httpx2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
