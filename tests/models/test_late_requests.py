"""An agent that lives in a service may go on asking its model after it has answered."""

from provider_support import providing, refuses

SERVICE = """
    import json, os, threading, time, urllib.request
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    def work():
        time.sleep(0.5)  # so that the conversation has ended
        body = json.dumps({"model": "down", "messages": [{"role": "user", "content": "Lend it?"}]}).encode()
        try:
            urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
        except OSError:
            pass

    class Desk(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            threading.Thread(target=work).start()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"reply": "On it."}')

    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Desk).serve_forever()
"""


def test_an_outage_while_a_check_waits_is_not_the_agents_failure(library, monkeypatch):
    library.write("desk.py", SERVICE)
    service = {"kind": "http_tool", "run": "python desk.py", "uses": ["db"]}
    worlds = {**library.read("orch.yaml")["worlds"], "desk": service}
    library.contract(worlds=worlds, agents={"desk": {"world": "desk", "http": "POST /chat"}})
    library.scenario(checks=[{"outcome": "loans", "where": {"book_id": 10}, "within": "5s"}])
    with providing(monkeypatch, down=lambda body: refuses(503)):
        (trial,) = library.trials()
    assert (trial.verdict, trial.code) == ("error", "model_unavailable"), trial.reason
