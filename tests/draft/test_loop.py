import os
import pty
import signal
import sys
import threading

import pytest
from draft_support import act, draft, lending, scripted, submit
from provider_support import KEY, refuses
from support import wait_until

from orchestrator import OrchError
from orchestrator.draft.loop import Budget

MOSS = submit(scenarios={"moss": lending()})


def drafted_files(library):
    return sorted(path.stem for path in library.path.glob("scenarios/drafted/*"))


def test_broken_json_and_unknown_actions_go_back_to_the_model(library, monkeypatch):
    mistakes = [
        *act("submit", '{"scenarios": {"moss": {"instruction": "Hel'),
        *act("submit", "[1]"),
        *act("submit", '{"scenarios": {"a": {"instruction": "\\ud800"}}}'),
        *act("submit", "[" * 100_000),
        *act("write file", path="library/tools.py"),
    ]
    with scripted(monkeypatch, mistakes, MOSS) as model:
        assert draft(library, "scenarios").status == 0
    assert [answer.startswith("Rejected") for answer in model.answers] == [True] * 5 + [False]
    assert "not valid JSON" in model.answers[0] and "no action write_file" in model.answers[4]
    calls = model.bodies[-1]["messages"][2]["tool_calls"]
    assert (calls[0]["function"]["arguments"], len({call["id"] for call in calls})) == ("{}", 5)
    assert drafted_files(library) == ["moss"]


def test_a_model_that_never_finishes_is_stopped(library, monkeypatch):
    limits = [({}, None, "turn_limit", 32), ({"max_tokens": 300}, None, "token_limit", 3), ({}, 1, "stalled", 10)]
    for order, line, stopped, turns in limits:  # in one repo, whose gate is then cached
        reads = [act("read_file", path="library/tools.py", line=line or n) for n in range(99)]
        with scripted(monkeypatch, *reads) as model:
            drafted = draft(library, "scenarios", restart=True, **order)
        assert (drafted.status, drafted.effort.stopped, len(model.bodies), drafted.changes) == (4, stopped, turns, [])


def test_the_budget_grows_with_the_tools_up_to_a_cap():
    assert [Budget.of(tools, None, None) for tools in (3, 30, 300)] == [
        Budget(32, 800_000),
        Budget(140, 3_500_000),
        Budget(200, 5_000_000),
    ]


def test_anthropics_protocol_is_spoken_with_anthropics_key_and_no_sdk(library, monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with scripted(monkeypatch, MOSS) as model:
        draft(library, "scenarios", model="claude-drafter")
    path, headers, body = model.server.requests[1]
    assert (path, KEY[::-1] in str(headers), KEY in str(headers)) == ("/v1/messages", True, False)
    assert body["messages"][2]["content"][0]["tool_use_id"] == body["messages"][1]["content"][0]["id"]
    assert drafted_files(library) == ["moss"]


def test_a_history_that_is_too_long_is_cut_and_a_providers_failure_loses_nothing(library, monkeypatch):
    read = act("read_file", path="library/tools.py")
    turns = [MOSS, read, refuses(400, "the context is too small"), read, refuses(401, f"bad key {KEY}")]
    with scripted(monkeypatch, *turns) as model:
        drafted = draft(library, "scenarios", write=False)
        assert [len(body["messages"]) for body in model.bodies[2:4]] == [6, 4]
        assert (drafted.status, drafted.effort.stopped) == (4, "provider_failed")
        assert "Check OPENAI_API_KEY" in drafted.error and KEY not in drafted.error
        assert (draft(library, "scenarios").status, drafted_files(library)) == (0, ["moss"])


def test_with_no_model_or_a_damaged_draft_the_message_gives_the_way_out(library, monkeypatch):
    with pytest.raises(OrchError, match="Set OPENAI_API_KEY or ANTHROPIC_API_KEY"):
        draft(library, "world")
    with scripted(monkeypatch):
        library.write(".orch/drafts/world.json", '{"version": 2}')
        with pytest.raises(OrchError, match=r"world\.json is damaged, or was written by a later orch.*--restart"):
            draft(library, "world")
        monkeypatch.delenv("ORCH_DRAFT_MODEL")
        with pytest.raises(OrchError, match="name the model with --model NAME"):
            draft(library, "world", restart=True)


def test_a_killed_draft_resumes_and_nothing_is_written_without_consent(library, monkeypatch):
    killed = threading.Event()
    with scripted(
        monkeypatch, MOSS, lambda: killed.wait(60) and "lost", submit(scenarios={"fog": lending(days=4)})
    ) as model:
        with library.start("draft", "scenarios", "--yes") as process:
            assert wait_until(lambda: len(model.bodies) == 2, 60)
            process.send_signal(signal.SIGKILL)
        killed.set()
        shown = library.orch("draft", "scenarios")
        assert (shown.returncode, drafted_files(library)) == (0, [])
        assert "+++ b/scenarios/drafted/moss.yaml" in shown.stdout and "set_phone  not covered" in shown.stdout
        assert model.bodies[2] == model.bodies[2] | {
            "messages": [*model.bodies[2]["messages"][:2], *model.bodies[1]["messages"][2:]]
        }
    result = library.orch("draft", "scenarios", "--yes", "--json")
    assert (result.json["written"], result.json["turns"], drafted_files(library)) == (True, 0, ["fog", "moss"])


def test_on_a_terminal_the_next_thing_said_is_a_correction(library, monkeypatch):
    leader, follower = pty.openpty()
    with scripted(monkeypatch, MOSS, *["Done."] * 3, submit(scenarios={"moss": None, "fog": lending(days=4)})) as model:
        os.write(leader, "Make it four days, señor.\ny\n".encode())
        with library.start("draft", "scenarios", stdin=follower, stderr=follower, env={"TERM": "dumb"}) as process:
            out, _ = process.communicate(timeout=120)
    os.close(leader), os.close(follower)
    assert model.bodies[4]["messages"][-1] == {"role": "user", "content": "Make it four days, señor."}
    assert (process.returncode, drafted_files(library)) == (0, ["fog"])
    assert out.index("drafted/moss.yaml") < out.index("drafted/fog.yaml") < out.index("Wrote")
