"""Agents that are a route of a server."""

from contextlib import ExitStack

import pytest
from support import talk_to

from orchestrator.lease.programs import AgentSetup
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup

SERVER = r"""
    import json, os, time
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    from library import tools

    class Handler(BaseHTTPRequestHandler):
        def send(self, text, kind="application/json", status=200):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Set-Cookie", "seen=yes; Path=/")
            self.end_headers()
            self.wfile.write(text.encode())

        def do_GET(self):
            self.send(self.path, "text/plain")

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/chat":
                title = tools.find_book(10)["title"]
                said = f"{title} {body['message']} {body.get('session_id')} {self.headers['Cookie']}"
                self.send(json.dumps({"response": said, "session_id": "s1"}))
            elif self.path == "/stream":
                events = [("tool_call", "find_book"), ("", '{"delta": "caf\u00e9"}'), ("", " 12"), ("", "[DONE]")]
                self.send("".join(f"event: {k}\r\ndata: {data}\r\n\r\n" for k, data in events), "text/event-stream")
            elif self.path == "/completions":
                said = " ".join(one["role"] for one in body["messages"])
                self.send(json.dumps({"choices": [{"message": {"role": "assistant", "content": said}}]}))
            elif self.path == "/stream-error":
                self.send("event: error\ndata: no luck\n\n", "text/event-stream")
            elif self.path == "/dies":
                os._exit(1)
            elif self.path == "/hangs":
                time.sleep(60)
            else:
                self.send("sorry", "text/plain", int(self.path[1:]))

    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
RUN = "PORT=${port} python server.py"
CHATTED = ["Tides a None None", "Tides b&c s1 seen=yes"]


@pytest.fixture
def talk(library):
    def talk(agents, **keys):
        library.write("server.py", SERVER)
        library.contract(agents=agents, tools={"find_book": "library.tools:find_book"}, **keys)
        with ExitStack() as stack:
            testbed = Workspace(library.path, None).open(stack, ReporterGroup())
            for name, agent in testbed.contract.file.agents.items():
                with testbed.lease(agent_setup=AgentSetup(agent, testbed.toolbox.sites)) as lease:
                    lease.begin()
                    yield (
                        name,
                        talk_to(lease, name, ["a", "b&c"]),
                        [call.tool for call in lease.recorder.calls],
                    )

    return talk


def test_a_servers_answers_are_read_in_any_form_and_the_conversation_is_kept(talk):
    agents = {
        "json": {"http": "POST /chat"},
        "sse": {"http": "POST /stream"},
        "text": {"http": "GET /say/{who}", "message": "q", "args": {"who": "x/y"}},
        "history": {"http": "POST /completions", "message": "messages"},
    }
    found = {name: (one.replies, calls) for name, one, calls in talk({k: {**v, "run": RUN} for k, v in agents.items()})}
    assert found == {
        "json": (CHATTED, ["find_book"] * 2),
        "sse": (["café 12"] * 2, []),
        "text": (["/say/x%2Fy?q=a", "/say/x%2Fy?q=b%26c"], []),
        "history": (["user", "user assistant user"], []),
    }


def test_an_agent_in_a_world_has_its_tools_recorded_and_not_its_own_route(talk, library):
    worlds = {**library.read("orch.yaml")["worlds"], "api": {"kind": "http_tool", "run": RUN, "uses": ["db"]}}
    ((_, conversation, calls),) = talk({"desk": {"http": "POST /chat", "world": "api"}}, worlds=worlds)
    assert (conversation.replies, calls) == (CHATTED, ["find_book"] * 2)


def test_a_server_is_blamed_only_for_its_own_faults(talk):
    expected = {
        "500": ({}, "failure", "answered 500"),
        "dies": ({}, "failure", "no whole answer"),
        "hangs": ({}, "failure", "limits.time"),
        "stream-error": ({}, "failure", "no luck"),
        "422": ({}, "error", "Check the agent's `http`"),
        "chat": ({"reply": "said"}, "error", "has no said, only response"),
        "never": ({"run": "echo no such app; exit 4"}, "error", "no such app"),
    }
    agents = {name: {"http": f"POST /{name}", "run": RUN, **keys} for name, (keys, _, _) in expected.items()}
    for name, conversation, _ in talk(agents, limits={"time": "2s"}):
        _, whose, words = expected[name]
        assert words in getattr(conversation, whose), (name, conversation)
        assert not (conversation.failure and conversation.error)


ONE_THREAD = """
    import json, sys
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from jotter import NOTES, jot

    class App(BaseHTTPRequestHandler):
        def do_GET(self, answer=NOTES):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def do_POST(self):
            self.do_GET(jot(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]))

    HTTPServer(("127.0.0.1", int(sys.argv[1])), App).serve_forever()
"""


def test_an_agent_in_a_service_with_one_thread_is_not_held_up_by_reading_its_state(repo):
    repo.write("app.py", ONE_THREAD)
    repo.write(
        "jotter.py",
        "NOTES = [{'id': 0}]\ndef jot(text):\n    __import__('time').sleep(0.2)\n    return {'reply': text}\n",
    )
    app = {"kind": "http_tool", "run": "python app.py ${port}", "state": {"notes": "GET /notes"}}
    agents = {"chat": {"http": "POST /chat", "world": "app"}}
    repo.contract(worlds={"app": app}, tools={"jot": "jotter:jot"}, agents=agents, limits={"tool_time": "3s"})
    repo.scenario(instruction="a", solution=[{"call": "jot", "args": {"text": "a"}}], checks=[{"called": "jot"}])
    (trial,) = repo.trials()
    assert (trial.verdict, trial.reason, trial.calls[0].changes) == ("passed", "", None)
