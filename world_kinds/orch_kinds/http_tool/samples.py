"""Small worlds for `orch plugin check`."""

from orchestrator.plugin import Sample

_SERVICE = """\
import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

NOTES = [{"id": 1, "text": "Water the ferns"}, {"id": 2, "text": "Oil the gate"}]


class Notes(BaseHTTPRequestHandler):
    def answer(self, status, value):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def do_GET(self):
        self.answer(200, NOTES)

    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"]))).get("text")
        if not isinstance(text, str):
            return self.answer(422, {"error": "a note needs text"})
        NOTES.append({"id": len(NOTES) + 1, "text": text})
        self.answer(201, NOTES[-1])


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Notes).serve_forever()
"""
_TOOLS = {"add_note": {"world": "sample", "http": "POST /notes", "example": {"text": "Sweep the yard"}}}
_REQUESTS = [{"method": "POST", "path": f"/notes/{number}/pin", "status": 200} for number in (1, 2, 3)]

_SERVICE_OPTIONS = {"run": "python notes.py", "state": {"notes": "GET /notes"}}
_STAND_IN_OPTIONS = {
    "responses": {"POST /notes": {"status": 201, "json": {"id": 3}}},
    "build": [{"rows": {"requests": _REQUESTS}}],
}

SAMPLES = [
    Sample(_SERVICE_OPTIONS, {"notes.py": _SERVICE}, _TOOLS),
    Sample(_STAND_IN_OPTIONS, tools=_TOOLS),
]
