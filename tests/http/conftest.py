import pytest

NOTES = """
import json, os, socket, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NOTES, PINS = [{"id": 1, "text": "ferns"}], []


class Notes(BaseHTTPRequestHandler):
    def answer(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def do_GET(self):
        if self.headers["X-Key"] != "open":
            return self.answer(401, "who are you")
        found = {"/health": "ok", "/notes": {"items": NOTES, "total": len(NOTES)}, "/pins": PINS}
        found.update({f"/notes/{note['id']}": note for note in NOTES})
        self.answer(200 if self.path in found else 404, found.get(self.path, "not here"))

    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"]))).get("text")
        if text == "die":
            print("out of ink", flush=True)
            os._exit(7)
        if text == "drop":
            return self.connection.shutdown(socket.SHUT_RDWR)
        if text == "break":
            print("the pen broke")
            return self.answer(500, "sorry")
        if not isinstance(text, str):
            return self.answer(422, "text, please")
        time.sleep({"slow": 0.4, "hang": 60}.get(text, 0))
        rows = PINS if self.path == "/pins" else NOTES
        rows.append({"id": len(rows) + 1, "text": text})
        self.answer(201, rows[-1])


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Notes).serve_forever()
"""


@pytest.fixture
def notes(repo):
    """A service that keeps its rows in memory. `notes(**keys)` writes the contract, and gives the repo."""

    def write(**keys):
        world = {
            "kind": "http_tool",
            "run": "python -S notes.py ${port}",
            "health": "/health",
            "headers": {"X-Key": "open"},
            "state": {"notes": "GET /notes", "pins": "GET /pins"},
            "env": {"NOTES_URL": "${url}"},
        }
        tools = {
            "add": {"world": "api", "http": "POST /notes", "example": {"text": "gate"}},
            "read": {"world": "api", "http": "GET /notes/{id}"},
        }
        repo.write("notes.py", NOTES)
        repo.contract(worlds={"api": {**world, **keys}}, tools=tools)
        return repo

    return write
