"""The tools over HTTP. It counts its requests, so that one which outlives a trial is noticed."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

import tools

served = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(lambda: {**tools.census(), "served": len(served)} if self.path == "/census" else {})

    def do_POST(self):
        served.append(self.path)
        account = self.path.rpartition("/")[2]
        self.answer(lambda: tools.pay(int(account) if account.isdigit() else account))

    def answer(self, work):
        try:
            status, body = 200, work()
        except Exception as error:
            status, body = 500, {"error": str(error)}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
