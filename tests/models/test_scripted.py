"""`--model scripted`: what it plays, and whose fault it is when it cannot. The agent is frameworks/apps/bare.py."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import ROOT

FIND = {"call": "find_book", "args": {"book_id": 10}, "save": "book"}
LEND = {"call": "lend_book", "args": {"book_id": "${book.id}", "member_id": 1, "days": 7}}
DONE = {"reply": "${book.title} is yours."}


@pytest.fixture
def desk(library):
    shutil.copy(ROOT / "tests/frameworks/apps/bare.py", library.path)
    library.scenario(solution=[FIND, LEND, DONE])
    library.contract(agents={"desk": "bare:run"})
    return library


def bare(**args):
    return {"entry": "bare:run", "args": args}


def expect(desk, verdict, cases):
    """`cases` has each agent under some words of its trial's reason."""
    desk.contract(agents={f"a{number}": agent for number, agent in enumerate(cases.values())})
    trials = desk.trials("scripted")
    for words, trial in zip(cases, trials, strict=True):
        assert trial.verdict == verdict and words in trial.reason, (words, trial.verdict, trial.reason)
    return trials


def test_every_way_of_reaching_an_agent_or_a_provider_gets_the_script(desk, own_address):
    agents = {
        "command": {"command": "python bare.py"},
        "http": {"http": "POST /chat", "run": "python bare.py ${port}"},
        "custom": bare(variable="DESK_LLM"),
        "supplies-the-member": bare(lends=["lend_book", "book_id", "days"], fixed={"member_id": 1}),
    }
    provider = {"url_env": "DESK_LLM", "url": f"http://{own_address}/v1"}
    desk.contract(agents=agents, model={"providers": {"own": provider}})
    for trial in desk.trials("scripted"):
        assert (trial.verdict, trial.reply) == ("passed", "Tides is yours."), (trial.agent, trial.reason)
        assert [call.tool for call in trial.calls] == ["find_book", "lend_book"]
        assert trial.usage.calls == 3 and trial.usage.input_tokens > trial.usage.output_tokens > 0


def test_a_saved_result_is_the_one_that_the_agent_got(desk):
    rename = {"after": "lend_book", "sql": "UPDATE books SET title = 'Ebb' WHERE id = 10"}
    desk.scenario(solution=[FIND, LEND, FIND, DONE], others=[rename])
    (trial,) = desk.trials("scripted")
    assert (trial.verdict, trial.reply) == ("passed", "Ebb is yours.")


def test_a_script_that_cannot_be_played_is_an_error_with_the_reason(desk):
    cases = {
        "lend.yaml": bare(lends=["borrow"]),
        "does not offer its model the tool lend_book": bare(lends=["lend_books"]),
        "takes book, and the step has book_id": bare(lends=["lend_book", "book", "member_id", "days"]),
        "demands JSON": bare(response_format={"type": "json_object"}),
        "demands a call": bare(tool_choice="required"),
        "cannot answer POST /v1/moderations": bare(path="/moderations"),
    }
    expect(desk, "error", cases)


def test_a_step_that_is_no_call_cannot_be_played(desk):
    desk.scenario(solution=[{"sql": "DELETE FROM loans"}])
    expect(desk, "error", {"cannot take a `sql` step": bare()})


def test_a_bug_in_the_wiring_is_the_agents_failure(desk):
    desk.scenario(limits={"model_calls": 6})
    cases = {
        "must be followed by its result": bare(bug="drops the result"),
        "must follow the model's message": bare(bug="drops the call"),
        "needs the result of find_book": bare(bug="hides the result"),
        "limits.model_calls": bare(bug="forgets both"),
        "loans": bare(bug="runs twice"),
        "solution": bare(bug="stops early"),
        "days": bare(lends=["lend_book", "book_id", "member_id"]),
    }
    assert expect(desk, "failed", cases)[3].stopped == "call_limit"


def test_the_limits_allow_exactly_what_they_say(desk):
    (free,) = desk.trials("scripted")
    tokens = free.usage.input_tokens + free.usage.output_tokens
    cases = {"enough": (3, tokens), "few-calls": (2, tokens), "few-tokens": (3, tokens - 1)}
    for name, (calls, most) in cases.items():
        desk.scenario(name, **desk.read("scenarios/lend.yaml"), limits={"model_calls": calls, "tokens": most})
    assert {trial.scenario: (trial.verdict, trial.stopped) for trial in desk.trials("scripted")} == {
        **dict.fromkeys(("lend", "enough"), ("passed", "answered")),
        "few-calls": ("failed", "call_limit"),
        "few-tokens": ("failed", "token_limit"),
    }


def test_calls_that_never_reach_a_tool_are_counted(desk, monkeypatch):
    mistakes = [
        ("renew", "{}"),
        ("find_book", '{"book_id": '),
        ("find_book", '{"book_id": "ten"}'),
        ("find_book", "{}"),
    ]
    calls = [{"id": "c", "function": {"name": name, "arguments": text}} for name, text in mistakes]

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": "", "tool_calls": calls}}]}).encode())

    desk.contract(agents={"desk": bare(bug="stops early")})
    with HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for variable in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
            monkeypatch.setenv(variable, f"http://127.0.0.1:{server.server_port}")
        (trial,) = desk.trials("live")
        server.shutdown()
    assert (trial.verdict, trial.unknown_tools, trial.malformed_arguments) == ("failed", 1, 3), trial.reason


def test_the_trajectory_has_each_turn_in_the_order_in_which_it_happened(desk):
    desk.contract(model={"mode": "scripted"})
    desk.scenario(instruction=["Is Tides in?", "Lend it."], solution=[FIND, {"reply": "It is."}, LEND, DONE])
    assert desk.orch("run").returncode == 0
    (file,) = desk.path.glob(".orch/runs/[0-9]*/trajectories.jsonl")
    lines = [json.loads(line) for line in file.read_text().splitlines()]

    assert [line["event"] for line in lines] == [*["user", "model", "call", "result", "model", "reply"] * 2, "grade"]
    assert [line["turn"] for line in lines[:-1]] == [1] * 6 + [2] * 6
    assert [line["at"] for line in lines] == sorted(line["at"] for line in lines)
    assert lines[7]["calls"] == [{"tool": "lend_book", "args": lines[8]["args"]}]
    assert lines[-1]["verdict"] == "passed"
