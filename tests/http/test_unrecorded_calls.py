"""Checks on calls, where a service may have been reached without its proxy."""

from dataclasses import replace

from orch_kinds.http_tool.recording import ending_of
from orchestrator.grading.checks.calls import Called, NotCalled
from orchestrator.grading.unrecorded_calls import doubt_about_calls
from orchestrator.net.messages import Response
from orchestrator.project.workspace import Workspace
from orchestrator.records.data import Call, Change
from orchestrator.records.results import CheckResult, Trial

NOTE = Change("notes", "insert", None, {"id": 2, "text": "gate"}, {"id": 2}, "api")
ADDED = Call("add", {}, "ok", changes=(NOTE,))
NOT_READ = NotCalled(not_called="read")


def doubt(repo, calls, changes, check=NOT_READ, status="passed", code="holds", agent="python"):
    trial = Trial.model_construct(agent=agent, calls=calls, changes=changes)
    result = CheckResult(name="calls", status=status, code=code)
    return doubt_about_calls(Workspace(repo.path, None).contract, check, result, trial)


def test_a_change_outside_every_call_counts_only_with_a_hard_coded_port(notes):
    assert not doubt(notes(), [], [NOTE])
    repo = notes(port=8123)
    assert "Remove `port`" in doubt(repo, [], [NOTE])
    assert doubt(repo, [ADDED], [replace(NOTE, after={"id": 2, "text": "edited"})])
    assert not doubt(repo, [ADDED], [NOTE])
    assert not doubt(repo, [replace(ADDED, changes=None)], [NOTE])


def test_an_upgrade_leaves_only_what_the_recorded_calls_settle(notes):
    assert ending_of(Response(101)).upgraded
    repo, calls = notes(), [ADDED, Call("get_live", {}, "ok", code="upgraded")]
    assert "WebSocket" in doubt(repo, calls, [])
    assert doubt(repo, calls, [], Called(called="add", count=1))
    assert doubt(repo, calls, [], Called(called="add", after="read"))
    assert doubt(repo, calls, [], Called(called="read"), "failed", "unmet")
    assert not doubt(repo, calls, [], Called(called="add"))
    assert not doubt(repo, calls, [], NotCalled(not_called="add"), "failed", "forbidden")


def test_a_program_that_never_reached_a_stdio_server_may_have_started_its_own(repo):
    repo.contract(
        worlds={"db": {"kind": "sqlite"}, "depot": {"kind": "mcp", "run": "node server.js", "uses": ["db"]}},
        agents={"node": {"command": "node agent.js"}, "python": "agent:answer"},
    )
    changes = [replace(NOTE, world="db")]
    assert "connect to ${url}" in doubt(repo, [], changes, agent="node")
    assert not doubt(repo, [Call("list", {}, "ok")], changes, agent="node")
    assert not doubt(repo, [], changes)
