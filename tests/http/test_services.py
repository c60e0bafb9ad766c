"""A service that is started by a command."""

import shutil
import socket

import pytest
from pg_support import postgres_world
from support import require

from orchestrator.errors import BuildError, InputError
from orchestrator.plugin import WorldUnavailable, WorldUsageError
from orchestrator.worker import landlock

AGENTS = """
import json, os, socket
from contextlib import suppress
from urllib.request import Request, urlopen


def ask(path, **body):
    data = json.dumps(body).encode() if body else None
    with suppress(OSError):
        return urlopen(Request(os.environ["NOTES_URL"] + path, data, {"X-Key": "open"})).read()


def right(message):
    ask("/health"), ask("/notes/1"), ask("/no/such?page=2"), ask("/pins", text="slow")
    return "done"


def hasty(message):
    with socket.create_connection(("127.0.0.1", int(os.environ["NOTES_URL"].rpartition(":")[2]))) as service:
        service.sendall(b'POST /pins HTTP/1.1\\r\\nHost: x\\r\\nContent-Length: 15\\r\\n\\r\\n{"text":"slow"}')
    return "done"


def idle(message):
    return "done"


def deadly(message):
    ask("/pins", text="die")
    return "done"


def stuck(message):
    ask("/pins", text="hang")
"""


def test_calls_end_by_their_status_and_no_lease_sees_anothers_memory(notes):
    with notes().project() as project:
        with project.lease() as world:
            added = world.call("add", text="gate")
            assert (added.result, [str(one.op) for one in added.changes]) == ({"id": 2, "text": "gate"}, ["insert"])
            assert [world.call("read", **args).status for args in ({"id": 2}, {"id": "../notes"}, {})] == [
                "ok",
                "refused",
                "refused",
            ]
            assert world.call("add", text="drop").status == "crashed"
            broken = world.call("add", text="break")
            assert broken.status == "crashed" and "the pen broke" in broken.detail
            with pytest.raises(WorldUsageError, match="calling a tool"):
                world.put("notes", {"id": 9})
            assert "exited with status 7" in world.call("add", text="die").detail
            with pytest.raises(WorldUnavailable, match="out of ink"):
                world.call("read", id=1)
        with project.lease() as world:
            assert world.state() == {"notes": [{"id": 1, "text": "ferns"}], "pins": []}


def test_trials_record_requests_drain_them_and_blame_no_agent_for_a_dead_service(notes):
    repo = notes()
    repo.contract(tools={"pin": {"world": "api", "http": "POST /pins", "example": {"text": "a"}}})
    repo.agents(AGENTS, "right", "hasty", "idle", "deadly", "stuck")
    repo.scenario(
        instruction="Pin it.",
        solution=[{"call": "pin", "args": {"text": "slow"}}],
        checks=[{"inserted": "pins", "where": {"text": "slow"}}],
        limits={"tool_time": 2},
    )
    report = repo.do("run", agents=["right", "hasty", "idle", "deadly", "stuck"])
    assert [(probe.id, probe.detail) for probe in report.probes if probe.status == "failed"] == []
    trials = {trial.agent: trial for trial in report.trials}
    verdicts = {"right": "passed", "hasty": "passed", "idle": "failed", "deadly": "error", "stuck": "failed"}
    assert {name: trial.verdict for name, trial in trials.items()} == verdicts
    assert [(call.tool, call.args, call.status) for call in trials["right"].calls] == [
        ("get_notes_1", {}, "ok"),
        ("get_no_such", {"page": 2}, "refused"),
        ("pin", {"text": "slow"}, "ok"),
    ]
    assert "out of ink" in trials["deadly"].reason
    assert [call.status for call in trials["stuck"].calls] == ["timeout"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"run": "echo no licence; exit 3"}, r"(?s)exited with status 3 before it was ready.*no licence"),
        ({"run": "echo warming; sleep 60", "start_time": "200ms"}, r"(?s)nothing listens.*start_time.*warming"),
        ({"state": {"notes": "/gone"}}, "state.notes of the world api: GET /gone answers 404"),
        ({"openapi": "/notes"}, "/notes is not an OpenAPI 3 document"),
        ({"openapi": "../api.yaml"}, "is not a file of the repo"),
    ],
)
def test_a_service_that_does_not_come_up_fails_the_build_and_says_why(notes, keys, words):
    with pytest.raises(BuildError, match=words), notes(**keys).project() as project, project.lease():
        pass


def test_a_build_cannot_fill_a_memory_that_every_lease_would_lose(notes):
    repo = notes(build=[{"call": "add", "args": {"text": "seed"}}])
    with pytest.raises(BuildError, match="starts the service afresh"), repo.project() as project, project.lease():
        pass


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"responses": {}}, "not run and responses"),
        ({"health": "health"}, "such as /health"),
        ({"state": {"notes": "POST /notes"}}, "should be a GET"),
        ({"openapi": "https://api.example/openapi.json"}, "never fetched"),
        ({"headers": {"X-Key": "a\nb"}}, "one-line value"),
        ({"port": 8000, "listen": "localhost:8000"}, "cannot both have the port"),
    ],
)
def test_keys_that_cannot_work_are_refused_with_their_line(notes, keys, words):
    with pytest.raises(InputError, match=rf"(?s)orch.yaml:\d+.*{words}"), notes(**keys).project():
        pass


def test_two_leases_can_each_have_a_hard_coded_port(notes):
    require(shutil.which("bwrap"), "bubblewrap")
    repo = notes(run="python -S notes.py 8123", port=8123)
    with repo.project() as project, project.lease() as first, project.lease() as second:
        first.call("add", text="gate")
        assert (first.count("notes"), second.count("notes")) == (2, 1)


def test_under_landlock_a_service_runs_and_a_taken_port_is_never_mistaken_for_it(notes, monkeypatch, tmp_path):
    require(landlock.version() >= 4, "Landlock with TCP rules")
    monkeypatch.setenv("PATH", str(tmp_path / "no-programs"))
    with notes().project() as project, project.lease() as world:
        assert world.call("add", text="gate").status == "ok"
    with socket.create_server(("127.0.0.1", 0)) as other:
        repo = notes(port=other.getsockname()[1])
        with pytest.raises(BuildError, match="is taken"), repo.project() as project, project.lease():
            pass
        port = other.getsockname()[1]
    with pytest.raises(BuildError, match="Landlock"), notes(run=f"python -S notes.py {port}", port=port).project():
        pass


POOLED = """
import json, os, psycopg
from http.server import BaseHTTPRequestHandler, HTTPServer

POOL = [psycopg.connect(os.environ["DB"], autocommit=True) for _ in range(2)]


class Visits(BaseHTTPRequestHandler):
    def do_POST(self):
        POOL.reverse()
        row = POOL[0].execute("INSERT INTO visits DEFAULT VALUES RETURNING id").fetchone()
        self.send_response(201)
        self.end_headers()
        self.wfile.write(json.dumps({"id": row[0]}).encode())


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Visits).serve_forever()
"""


def test_a_pool_of_postgres_connections_does_not_outlive_its_lease(repo):
    postgres_world(repo, "CREATE TABLE visits (id serial PRIMARY KEY)", env={"DB": "${url}"})
    repo.write("visits.py", POOLED)
    api = {"kind": "http_tool", "run": "python visits.py", "uses": ["db"], "build": [{"call": "visit"}]}
    repo.contract(
        worlds={"api": api, **repo.read("orch.yaml")["worlds"]},
        tools={"visit": {"world": "api", "http": "POST /visits"}},
    )
    with repo.project() as project:
        for _ in range(2):
            with project.lease() as world:
                assert [world.call("visit").result for _ in range(2)] == [{"id": 2}, {"id": 3}]
                assert [(one.world, one.op) for one in world.changes()] == [("db", "insert")] * 2
