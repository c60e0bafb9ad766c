import ssl
import subprocess
import threading

import pytest

TOKEN = "tok-4f9a77c1"


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ({"http": "POST https://desk.test/chat"}, "Add `external: true`"),
        ({"http": "POST /chat", "url": "https://desk.test"}, "state is not verified"),
        ({"http": "POST /chat", "external": True}, "url: https://HOST"),
        ({"http": "POST /chat", "external": True, "run": "serve"}, "run does not go with external"),
        ({"entry": "a:b", "external": True}, "external goes with http"),
        ({"http": "POST /chat", "run": "serve", "headers": {"A": "${env.HOME}"}}, "goes with `external: true`"),
        ({"http": "${env.DESK_UNSET}/chat", "external": True}, "DESK_UNSET is not set"),
        ({"http": f"http://ada:{TOKEN}@desk.test/chat", "external": True}, "A password goes in `headers`"),
    ],
)
def test_a_mistake_in_the_agent_says_what_to_write(desk, agent, words):
    desk.contract(agents={"prod": agent})
    report = desk.do("run")
    assert report.exit_status == 2 and words in report.error and TOKEN not in report.error


def test_the_address_and_token_come_from_the_environment_and_the_token_is_stored_nowhere(desk, monkeypatch):
    monkeypatch.setenv("DESK_URL", f"{desk.server.url}/v2/")
    monkeypatch.setenv("DESK_TOKEN", f"{TOKEN}\n")
    desk.deploy(http="POST /chat", url="${env.DESK_URL}", headers={"Authorization": "Bearer ${env.DESK_TOKEN}"})
    desk.server.answer = lambda asked: (401, {}, f"bad: {asked.headers['Authorization']}")
    assert "Bearer <DESK_TOKEN>" in desk.trial().reason
    assert [(one.path, one.headers["Authorization"]) for one in desk.server.asked] == [("/v2/chat", f"Bearer {TOKEN}")]
    assert [file for file in desk.path.rglob("*") if file.is_file() and TOKEN in file.read_text()] == []


def test_the_session_and_cookies_go_back(desk):
    desk.server.answer = 200, {"Set-Cookie": "seat=4; Path=/"}, {"reply": "Lent.", "thread_id": "t1"}
    desk.scenario(instruction=["Lend me 12", "Thanks"])
    desk.trial()
    second = desk.server.asked[1]
    assert (second.body, second.headers["Cookie"]) == ({"thread_id": "t1", "message": "Thanks"}, "seat=4")


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        *(((status, {}, "no"), "error") for status in (401, 403, 404, 429, 502, 503, 504, 524)),
        ((200, {"Content-Type": "text/html"}, "<!DOCTYPE html>Lent."), "error"),
        ((200, {"Content-Length": 999}, "Lent."), "error"),
        ((500, {}, "Traceback"), "failed"),
        (lambda _: "Lent." * 2_000_001, "failed"),
    ],
)
def test_only_the_agents_own_fault_is_a_failure(desk, answer, verdict):
    desk.server.answer = answer
    desk.scenario(checks=[{"reply": {"contains": "Lent"}}])
    assert desk.trial().verdict == verdict


def test_a_deployment_that_is_down_is_an_error(desk):
    desk.server.shutdown()
    desk.server.server_close()
    trial = desk.trial()
    assert (trial.verdict, trial.stopped) == ("error", None) and "cannot be reached" in trial.reason


def test_an_agent_that_hangs_is_left_at_the_time_limit(desk):
    released = threading.Event()
    desk.server.answer = lambda _: released.wait(30)
    desk.scenario(limits={"time": "0.5s"})
    trial = desk.trial()
    released.set()
    assert (trial.verdict, trial.stopped) == ("failed", "time_limit")


def test_a_redirect_is_followed_only_within_the_origin(desk, serve):
    right, elsewhere = desk.server.answer, serve({})
    desk.server.answer = lambda asked: right if asked.path == "/chat/" else (307, {"Location": "/chat/"}, "")
    assert desk.trial().verdict == "passed"
    desk.server.answer = 307, {"Location": f"{elsewhere.url}/chat"}, ""
    assert (desk.trial().verdict, elsewhere.asked) == ("error", [])


def test_the_users_proxy_is_used_unless_no_proxy_names_the_host(desk, serve, monkeypatch):
    proxy, behind = desk.server, serve(desk.server.answer, host="127.0.0.2")
    desk.deploy(http=f"{behind.url}/chat")
    monkeypatch.setenv("http_proxy", proxy.url)
    for exempt in ("example.com", "127.0.0.2"):
        monkeypatch.setenv("no_proxy", exempt)
        assert desk.trial().verdict == "passed"
    assert [[one.path for one in server.asked] for server in (proxy, behind)] == [[f"{behind.url}/chat"], ["/chat"]]


def test_a_certificate_must_be_trusted(desk, serve, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    options = "-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", "req", *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server = serve(desk.server.answer, tls=tls)
    desk.deploy(http=f"{server.url}/chat")
    trial = desk.trial()
    assert (trial.verdict, server.asked) == ("error", []) and "SSL_CERT_FILE" in trial.reason
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert desk.trial().verdict == "passed"
