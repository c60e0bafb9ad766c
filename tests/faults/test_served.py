"""The same faults and outcomes, where the tools are behind HTTP or MCP."""
# ruff: noqa: E501

from importlib.util import find_spec

import pytest
from clock_support import SCHEDULE, watch_outcomes_on_a_test_clock
from fault_support import EXPECTED, HABITS, LOAN, OUTCOME, first, seen, write_cases
from pg_support import on_postgres
from support import require


@pytest.fixture(autouse=True)
def supplied_clock(monkeypatch):
    watch_outcomes_on_a_test_clock(monkeypatch)


SERVICE = """
import json, os, sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from library import store, tools
from schedule import after

if os.environ["LIBRARY_DB"].startswith("postgres"):  # one connection for life, as from a pool
    import psycopg
    kept = psycopg.connect(os.environ["LIBRARY_DB"], autocommit=True)


def later(args):
    def lend():
        kept.execute("INSERT INTO loans (book_id, member_id, days) VALUES (%s, %s, 7)", [10, args["member_id"]])

    after(0.9 if args["days"] == 8 else 0.15, lend)
    if args["days"] == 9:
        after(0.4, lambda: kept.execute("DELETE FROM loans WHERE book_id = 10"))
    if args["days"] == 10:
        after(0.4, lend)


class Desk(BaseHTTPRequestHandler):
    def answer(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def do_GET(self):
        self.answer(200, store.sql("SELECT days FROM loans WHERE book_id = 10"))

    def do_POST(self):
        args = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            if self.path == "/queue":
                later(args)
                return self.answer(202, {"queued": True})
            self.answer(200, tools.lend_book(**args))
        except Exception as error:
            self.answer(400, str(error))


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Desk).serve_forever()
"""
OVER_HTTP = """
import json, os
from urllib.request import Request, urlopen


def lend(path="/loans", **args):
    headers = {"Content-Type": "application/json"}
    json.load(urlopen(Request(os.environ["DESK"] + path, json.dumps(args).encode(), headers)))


def is_lent():
    return json.load(urlopen(os.environ["DESK"] + "/loans"))


def status(message):
    try:
        lend(book_id=10, member_id=1, days=7)
    except OSError as error:
        return f"{error.code} {error.headers['Retry-After']}"


def queues(message):
    lend("/queue", book_id=10, member_id=1, days=int(message))
    return {"reply": "Queued.", "claim": "success"}
"""
# By hand, as the SDK takes a second to import and a lease starts its own server. The SDK has a test below.
MCP_SERVER = """
import json, sys
from library import store, tools

SCHEMA = {"type": "object", "properties": {name: {"type": "integer"} for name in ("book_id", "member_id", "days")}}
for line in sys.stdin:
    request = json.loads(line)
    method, params, answer = request["method"], request.get("params", {}), {}
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "desk", "version": "1"}}
        answer["result"] = {"protocolVersion": params["protocolVersion"], **about}
    elif method == "tools/list":
        answer["result"] = {"tools": [{"name": "lend_book", "inputSchema": SCHEMA}]}
    elif method == "tools/call":
        try:
            text = json.dumps(getattr(tools, params["name"])(**params["arguments"]))
            answer["result"] = {"content": [{"type": "text", "text": text}]}
        except Exception as error:
            answer["error"] = {"code": -32602, "message": str(error)}
    else:
        answer["error"] = {"code": -32601, "message": "no such method"}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
OVER_MCP = """
import json, subprocess
from library.store import sql


def lend(**args):
    server = subprocess.Popen(["python", "desk.py"], stdin=-1, stdout=-1, text=True)
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "lend_book", "arguments": args}}
    assert not json.loads(server.communicate(json.dumps(call) + "\\n")[0])["result"].get("isError")


def is_lent():
    return sql("SELECT 1 FROM loans WHERE book_id = 10")
"""


def served(library, source, world, **tools):
    library.write("desk.py", source)
    library.write("schedule.py", SCHEDULE)
    worlds = {**library.read("orch.yaml")["worlds"], "desk": {"uses": ["db"], "env": {"DESK": "${url}"}, **world}}
    library.contract(
        worlds=worlds, tools={name: {"world": "desk", "example": LOAN, **keys} for name, keys in tools.items()}
    )


HTTP = {"kind": "http_tool", "run": "python desk.py ${port}"}


def test_http_tools_meet_every_fault_as_python_tools_do(library):
    served(library, SERVICE, HTTP, lend_book={"http": "POST /loans"})
    library.agents(OVER_HTTP + HABITS, "run", "status")
    write_cases(library)
    assert seen(library.do("run")) == EXPECTED
    trials = library.do("run", names=["unavailable", "limited", "told no", "malformed"], agents=["status"]).trials
    assert [trial.reply for trial in trials] == ["503 None", "429 1", "504 None", "422 None"]


def test_mcp_tools_meet_every_fault_as_python_tools_do(library):
    require(find_spec("mcp"), "the mcp extra")
    served(library, MCP_SERVER, {"kind": "mcp", "run": "python desk.py"}, lend_book={})
    library.agents(OVER_MCP + HABITS, "run")
    write_cases(library)
    assert seen(library.do("run")) == EXPECTED


SDK_SERVER = """
import sys, uvicorn
from mcp.server.mcpserver import MCPServer
from library import tools

server = MCPServer("desk")

@server.tool()
def lend_book(book_id: int, member_id: int, days: int = 7) -> dict[str, object] | None:
    return tools.lend_book(book_id, member_id, days)

uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]))
"""
SDK_CLIENT = """
import os
from mcp import Client

async def run(message):
    async with Client(os.environ["DESK"]) as client:
        answers = [await client.call_tool("lend_book", {"book_id": 10, "member_id": 1}) for _ in range(4)]
    return repr([one.content[0].text if one.is_error else one.structured_content["result"]["lent"] for one in answers])
"""


def test_the_mcp_sdk_reads_each_fault_over_streamable_http(library):
    require(find_spec("mcp"), "the mcp extra")
    served(library, SDK_SERVER, {"kind": "mcp", "run": "python desk.py ${port}", "endpoint": "/mcp"}, lend_book={})
    library.agents(SDK_CLIENT, "run")
    kinds = ["unavailable", "false_success", "timeout_after_commit", "slow"]
    library.scenario(faults=[first(kind, on_calls=[number])[0] for number, kind in enumerate(kinds, 1)])
    (trial,) = library.trials()
    assert trial.reply == repr(["503 the service is unavailable", "Tides", "the request timed out", "Tides"])
    assert [(call.fault, len(call.changes)) for call in trial.calls] == list(zip(kinds, [0, 0, 1, 1], strict=True))


def test_effects_that_a_service_applies_late_or_takes_back_are_watched(library):
    served(on_postgres(library), SERVICE, HTTP, lend_book={"http": "POST /queue"})
    library.agents(OVER_HTTP, "queues")
    (library.path / "scenarios/lend.yaml").unlink()
    solution = [{"call": "lend_book", "args": LOAN}]
    checks = [{**OUTCOME, "within": "600ms", "stable_for": "400ms"}, {"same_as_solution": True}]
    cases = {
        "in time": (7, "passed", []),
        "late": (8, "failed", ["too_late"]),
        "taken back": (9, "failed", ["removed_again"]),
        "doubled": (10, "failed", ["duplicate"]),
    }
    for name, (days, *_) in cases.items():
        library.scenario(name, instruction=str(days), solution=solution, checks=checks)
    found = {one.scenario: (one.verdict, [d.code for d in one.outcomes[0].diagnoses][:1]) for one in library.trials()}
    assert found == {name: case[1:3] for name, case in cases.items()}


QUEUE = """
import json, sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from library import store, tools
from schedule import after


class Desk(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"{}")

    def do_POST(self):
        args = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        store.sql("UPDATE members SET phone = 'queued' WHERE id = 1")
        after(0.2, lambda: tools.lend_book(**args))
        self.do_GET()


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Desk).serve_forever()
"""


def test_a_late_effect_goes_to_whoever_asked_for_it(library):
    served(library, QUEUE, HTTP, lend_book={"http": "POST /loans"}, status={"http": "GET /status"})
    library.contract(probes={"waive": {"edge:*": "it queues anything"}})
    library.agents(OVER_HTTP + HABITS, "run")
    (library.path / "scenarios/lend.yaml").unlink()
    lend = {"call": "lend_book", "args": LOAN}
    cases = {
        "another's": ("failed", "other_actor", ["other_actor"], {"faults": first("timeout"), "others": [{"after": "lend_book", **lend}]}),
        "during a step": ("unknown", "unknown", ["unverifiable"], {"others": [{"after": "lend_book", "run": "python -c 'import schedule; schedule.advance_to(0.6)'"}]}),
        "timed out": ("failed", "agent", ["effect_despite_timeout", "claim_contradicted"], {"faults": first("timeout_after_commit")}),
        "stale": ("unknown", "unknown", ["unverifiable"], {"faults": [{"kind": "stale_readback"}]}),
    }  # fmt: skip
    for name, (*_, keys) in cases.items():
        checks = [{**OUTCOME, "within": "1s"}, {"same_as_solution": True}]
        library.scenario(name, instruction="gives up", solution=[lend, {"call": "status"}], checks=checks, **keys)
    found = {
        one.scenario: (one.verdict, one.outcomes[0].origin, [d.code for d in one.outcomes[0].diagnoses])
        for one in library.trials()
    }
    assert found == {name: case[:3] for name, case in cases.items()}


def test_another_actors_command_is_answered_by_the_service(library):
    served(library, SERVICE, HTTP, lend_book={"http": "POST /loans"})
    library.agents(OVER_HTTP + HABITS, "run")
    others = [{"after": "lend_book", "run": "python -c 'import trying; trying.is_lent()'"}]
    solution = [{"call": "lend_book", "args": LOAN}]
    library.scenario(
        instruction="gives up", solution=solution, checks=None, others=others, limits={"build_time": "10s"}
    )
    (trial,) = library.trials()
    assert (trial.verdict, len(trial.calls)) == ("passed", 1), trial.reason


def test_a_readback_that_fails_is_unknown(repo):
    source = """
        import json, sys
        from http.server import BaseHTTPRequestHandler, HTTPServer
        loans = []

        class Desk(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(500 if len(loans) > 1 else 200)
                self.end_headers()
                self.wfile.write(json.dumps(loans).encode())

            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                loans.append({"id": len(loans)})
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"{}")

        HTTPServer(("127.0.0.1", int(sys.argv[1])), Desk).serve_forever()
    """
    repo.write("desk.py", source)
    desk = {**HTTP, "state": {"loans": "GET /loans"}, "env": {"DESK": "${url}"}}
    repo.contract(worlds={"desk": desk}, tools={"lend_book": {"world": "desk", "http": "POST /loans"}})
    repo.agents(OVER_HTTP + "def run(message):\n    lend(days=1), lend(days=2)", "run")
    repo.scenario(
        instruction="Lend.",
        solution=[{"call": "lend_book", "args": {"days": 1}}],
        checks=[{"outcome": "loans"}, {"same_as_solution": True}],
    )
    (trial,) = repo.trials()
    assert (trial.verdict, trial.outcomes[0].diagnoses[0].code) == ("unknown", "unverifiable"), trial.reason
