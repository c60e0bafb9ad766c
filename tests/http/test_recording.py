"""What the proxy records where one request is not simply one call that was answered."""

from fault_support import first

WEBHOOK = """
import json, sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        calls = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]["toolCallList"]
        answers = {"find": {"result": "shelf 3"}, "lend": {"error": "it is out"}}
        results = [{"toolCallId": call["id"], **answers[call["function"]["name"]]} for call in calls]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"results": results}).encode())


HTTPServer(("127.0.0.1", int(sys.argv[1])), Hook).serve_forever()
"""
AGENTS = """
import json, os
from urllib.request import Request, urlopen


def post(url, body, timeout=30):
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    return json.load(urlopen(request, timeout=timeout))


def both(message):
    calls = [{"id": name, "function": {"name": name, "arguments": {"title": "Emma"}}} for name in ("find", "lend")]
    return json.dumps(post(os.environ["HOOK"] + "/vapi", {"message": {"toolCallList": calls}})["results"][0])


def impatient(message):
    try:
        post(os.environ["NOTES_URL"] + "/notes", {"text": "gate"}, timeout=float(message))
    except OSError:
        return "gave up"
    return "done"
"""


def test_each_call_of_a_vapi_message_is_recorded_and_a_false_success_comes_in_the_envelope(repo):
    repo.write("hook.py", WEBHOOK)
    hook = {"kind": "http_tool", "run": "python -S hook.py ${port}", "envelope": "vapi", "env": {"HOOK": "${url}"}}
    tools = {name: {"world": "hook", "http": "POST /vapi"} for name in ("find", "lend")}
    repo.contract(worlds={"hook": hook}, tools=tools)
    repo.agents(AGENTS, "both")
    keys = {"instruction": "Find it.", "solution": [{"call": "find"}], "checks": [{"called": "find"}]}
    repo.scenario("plain", **keys)
    repo.scenario("false", **keys, faults=[{"kind": "false_success", "tool": "find", "result": "shelf 9"}])
    trials = {trial.scenario: trial for trial in repo.trials()}
    assert [(call.tool, call.args, call.status, call.result) for call in trials["plain"].calls] == [
        ("find", {"title": "Emma"}, "ok", "shelf 3"),
        ("lend", {"title": "Emma"}, "refused", {"error": "it is out"}),
    ]
    assert trials["false"].reply == '{"toolCallId": "find", "result": "shelf 9"}'
    assert [call.status for call in trials["false"].calls] == ["ok", "refused"]


def test_a_slow_call_that_the_agent_gave_up_on_is_a_timeout_with_its_changes(notes):
    repo = notes()
    repo.agents(AGENTS, "impatient")
    faults = first("slow", tool="add", delay="700ms")
    for seconds in ("0.05", "30"):
        repo.scenario(seconds, instruction=seconds, solution=[{"call": "add", "args": {"text": "gate"}}], faults=faults)
    found = {one.reply: [(call.status, len(call.changes)) for call in one.calls] for one in repo.trials()}
    assert found == {"gave up": [("timeout", 1)], "done": [("ok", 1)]}
