"""The hosts here are listeners of our own on 127.0.0.2 and 127.0.0.3, which the sandbox's NO_PROXY does not cover."""

import os
import shutil
import socket
import ssl
import subprocess
import textwrap
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import require

from orchestrator.errors import InputError
from orchestrator.lease.egress import allows
from orchestrator.lease.programs import AgentSetup
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup

FETCH = "import ssl, urllib.request\nanswer = urllib.request.urlopen({}).read().decode()"
RAW = """
peer = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2])))
peer.sendall({!r}.encode())
answer = peer.makefile("rb").read().decode()
"""


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.seen.append((self.command, self.path, self.headers["Proxy-Authorization"]))
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:size]
        self.send_response(200)
        self.send_header("Content-Length", len(b"hello" + body))
        self.end_headers()
        self.wfile.write(b"hello" + body)

    do_POST = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def no_proxy_of_the_users(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def host(stack):
    def start(ip="127.0.0.2", tls=None):
        server = stack.enter_context(ThreadingHTTPServer((ip, 0), Echo))
        server.seen, server.address = [], f"{ip}:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        stack.callback(server.shutdown)
        return server

    return start


@pytest.fixture
def trial(library, inside, stack):
    """Opens a trial's lease with these hosts allowed, and gives a function that runs code in it."""

    def start(*hosts, for_agent=True):
        library.contract(runtime={"allow_hosts": list(hosts)})
        testbed = Workspace(library.path, None).open(stack, ReporterGroup())
        agent = next(iter(testbed.contract.file.agents.values()))
        lease = stack.enter_context(testbed.lease(agent_setup=AgentSetup(agent, []) if for_agent else None))
        return lambda code: inside(lease.world, code)

    return start


def fetch(url, more=""):
    return FETCH.format(f"{url!r}{more}")


@pytest.mark.parametrize(
    ("entry", "host", "port", "allowed"),
    [
        ("API.example.com", "api.example.com", 443, True),
        ("api.example.com", "api.example.com", 80, True),
        ("api.example.com", "api.example.com", 22, False),
        ("api.example.com:8443", "api.example.com", 443, False),
        ("example.com", "api.example.com", 443, False),
        ("*.example.com", "a.b.example.com", 443, True),
        ("*.example.com", "example.com", 443, False),
        ("*.example.com", "notexample.com", 443, False),
        ("[::1]:8080", "::1", 8080, True),
    ],
)
def test_an_entry_opens_only_what_it_names(entry, host, port, allowed):
    assert allows([entry], host, port) == allowed


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("https://me:secret@api.example.com:8443/v1", "not URLs. Write api.example.com:8443$"),
        ("api.example.com/v1", "Write api.example.com$"),
        *((entry, "is not a host") for entry in ("*", "a.*.com", "example.com:0", "10.0.0.0/8", "a b")),
    ],
)
def test_an_entry_that_is_no_host_is_refused_with_its_mending(library, entry, words):
    library.contract(runtime={"allow_hosts": [entry]})
    with pytest.raises(InputError, match=f"(?s)orch.yaml.*{words}"):
        Workspace(library.path, None)


def test_a_trial_reaches_an_allowed_host_and_no_other(library, trial, host, isolation):
    allowed, other = host(), host("127.0.0.3")
    run = trial(allowed.address)
    assert run(fetch(f"http://{allowed.address}/a?b", ", b'x' * 3_000_000")).result == "hello" + "x" * 3_000_000
    assert run(fetch(f"http://{allowed.address}", ", iter([b' in', b' chunks'])")).result == "hello in chunks"
    for scheme in ("http", "https"):
        call = run(fetch(f"{scheme}://{other.address}/"))
        assert (call.status, "403" in call.detail) == ("crashed", True)
    swallowed = run(f"try: exec({fetch(f'http://{other.address}/')!r})\nexcept OSError: answer = 'Error: no'")
    assert (swallowed.status, f"allow_hosts: [{other.address}]" in swallowed.detail) == ("crashed", True)
    assert run(f"socket.create_connection({allowed.server_address})").status == "crashed"
    assert run(RAW.format("GET / HTTP/1.1\r\n\r\n")).result.startswith("HTTP/1.1 400")
    assert ([path for _, path, _ in allowed.seen], other.seen) == (["/a?b", "/"], [])


def test_what_a_client_sends_along_with_its_connect_goes_through_the_tunnel(trial, host):
    server = host()
    both = f"CONNECT {server.address} HTTP/1.0\r\n\r\nGET /early HTTP/1.0\r\n\r\n"
    answer = trial(server.address)(RAW.format(both)).result
    assert answer.startswith("HTTP/1.1 200 Connection established\r\n") and answer.endswith("hello")
    assert server.seen == [("GET", "/early", None)]


@pytest.mark.parametrize(
    "head",
    [
        "GET / HTTP/1.1\r\nHost: {0}",
        "GET http://other.test@{0}/ HTTP/1.1\r\nHost: {0}",
        "POST http://{0}/ HTTP/1.1\r\nHost: {0}\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
    ],
)
def test_a_request_whose_host_or_length_is_unclear_is_not_passed_on(trial, host, head):
    server = host()
    answer = trial(server.address)(RAW.format(head.format(server.address) + "\r\n\r\n")).result
    assert (answer.startswith("HTTP/1.1 400 orch's proxy cannot read this request"), server.seen) == (True, [])


def test_tls_runs_to_the_host_and_checks_its_certificate_on_the_real_date(library, trial, host, tmp_path):
    require(shutil.which("openssl"), "openssl")
    key, certificate = tmp_path / "key", library.path / "host.txt"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.2"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = host(tls=context)
    code = fetch(f"https://{server.address}/", ", context=ssl.create_default_context(cafile='host.txt')")
    library.contract(clock="2019-11-30")
    run = trial(server.address)
    assert run(code).result == "hello"
    assert run("import time; answer = time.gmtime().tm_year").result == 2019
    assert run("answer = subprocess.call('openssl verify -CAfile host.txt host.txt'.split())").result == 0
    # Without this variable the library does not know OpenSSL, just as when a Python has its own built in.
    assert run(f"del os.environ['HTTPS_PROXY']\n{textwrap.dedent(code)}").result == "hello"


def test_an_allowed_host_is_closed_outside_trials(trial, host):
    server = host()
    call = trial(server.address, for_agent=False)(fetch(f"http://{server.address}/"))
    assert (call.status, server.seen) == ("crashed", [])


def test_an_allowed_loopback_port_is_the_users_own(trial, host):
    server = host("127.0.0.1")
    assert trial(server.address)(fetch(f"http://{server.address}/")).result == "hello"


def test_the_users_proxy_is_heeded_and_gets_one_request_to_a_connection(trial, host, monkeypatch):
    proxy, allowed, exempt, other = host("127.0.0.1"), host(), host(), host("127.0.0.3")
    run = trial(allowed.address, exempt.address)
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://me:p%40ss@{proxy.address}")
    monkeypatch.setenv("NO_PROXY", exempt.address)
    request = "GET http://{0}/ HTTP/1.1\r\nHost: {0}\r\nConnection: keep-alive\r\n\r\n"
    twice = request.format(allowed.address) + request.format(other.address)
    answer = run(RAW.format(twice)).result
    assert (answer.count("hello"), "Connection: close" in answer) == (1, True)
    run(fetch(f"https://{allowed.address}/", ", timeout=5"))
    assert run(fetch(f"http://{exempt.address}/")).result == "hello"
    login = "Basic bWU6cEBzcw=="
    assert proxy.seen == [("GET", f"http://{allowed.address}/", login), ("CONNECT", allowed.address, login)]
    assert (allowed.seen, other.seen, exempt.seen) == ([], [], [("GET", "/", None)])


def test_an_allowed_host_that_is_down_is_an_error_and_a_blocked_one_a_failure(library, host, stack):
    closed = stack.enter_context(socket.socket())
    closed.bind(("127.0.0.2", 0))
    down, blocked = "{}:{}".format(*closed.getsockname()), host().address
    library.write(
        "trying.py",
        f"""
        import contextlib, urllib.request
        from library import agent
        def down(message): urllib.request.urlopen("https://{down}/")
        def blocked(message): urllib.request.urlopen("http://{blocked}/")
        def copes(message):
            with contextlib.suppress(OSError): down(message)
            return agent.run(message)
        """,
    )
    agents = {name: f"trying:{name}" for name in ("down", "blocked", "copes")}
    for name in ("down", "blocked"):
        agents[f"{name}-command"] = {"command": f"python -c 'import trying; trying.{name}(0)'"}
    library.contract(runtime={"allow_hosts": [down]}, agents=agents)
    trials = {trial.agent: trial for trial in library.do("run", agents=list(agents)).trials}
    assert trials["copes"].verdict == "passed"
    for suffix in ("", "-command"):
        assert (trials[f"down{suffix}"].verdict, trials[f"blocked{suffix}"].verdict) == ("error", "failed")
        assert f"{down} is in runtime.allow_hosts, but could not be reached" in trials[f"down{suffix}"].reason
        assert f"allow_hosts: [{blocked}]" in trials[f"blocked{suffix}"].reason
