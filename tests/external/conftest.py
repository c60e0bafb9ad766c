import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked = SimpleNamespace(path=self.path, headers=self.headers, body=body)
        self.server.asked.append(asked)
        answer = self.server.answer(asked) if callable(self.server.answer) else self.server.answer
        status, headers, content = answer if isinstance(answer, tuple) else (200, {}, answer)
        data = content.encode() if isinstance(content, str) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Starts a server. Its `answer` is JSON, (status, headers, content), or a function of the request."""
    servers = []

    def start(answer=None, host="127.0.0.1", tls=None):
        server = ThreadingHTTPServer((host, 0), Handler)
        server.handle_error = lambda *_: None  # orch hangs up on some answers
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        server.answer, server.asked, server.url = answer, [], f"http{'s' * bool(tls)}://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def desk(repo, serve):
    """A repo with the scenario `lend`, and a deployed agent that does it right."""
    calls = [{"name": "lend_book", "args": {"book_id": 12}, "result": {"loan": 7}}]
    repo.server = serve({"reply": "Lent.", "tool_calls": calls})

    def deploy(**keys):
        repo.contract(agents={"prod": {"http": f"{repo.server.url}/chat", "external": True, **keys}})

    def trial():
        report = repo.do("run")
        assert len(report.trials) == 1, (report.error, report.scenarios)
        return report.trials[0]

    repo.deploy, repo.trial = deploy, trial
    deploy()
    repo.scenario(
        instruction="Lend me 12", solution=[{"call": "lend_book", "args": {"book_id": 12}}, {"reply": "Lent."}]
    )
    return repo
