"""The gateway's protocols, as the real SDKs and frameworks meet them. The agents are in frameworks/apps/loops.py."""

import json
import select
import shutil
import socket
from contextlib import ExitStack

import pytest
from support import FIXTURES, ROOT, Repo, require_own_network

from orchestrator.grading.proof import prove
from orchestrator.models.providers import model_host
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup
from orchestrator.trials.jobs import plan_jobs
from orchestrator.trials.trial import run_trial


def loop(name, **args):
    return {"entry": f"loops:{name}", "args": args}


def made(name, **values):
    return {"from": f"loops:{name}", "inject": {key: {"value": value} for key, value in values.items()}}


TALKING = {
    **{
        f"{api}-{way}": loop(api, way=way)
        for api in ("chat", "responses", "messages")
        for way in ("plain", "streamed", "helper")
    },
    "agents": made("desk"),
    "agents-streamed": loop("desk_streamed"),
    "agents-chat-streamed": loop("desk_streamed", on_chat=True),
    "pydantic-openai": made("typed", model="openai:any"),
    "pydantic-anthropic": made("typed", model="anthropic:any"),
    "graph-openai": made("graph_streamed"),
    "graph-responses": made("graph_on_responses"),
    "graph-anthropic": made("graph_on_anthropic"),
}
STRUCTURED = {
    "chat-parse": loop("chat", way="parse"),
    "responses-parse": loop("responses", way="parse"),
    "typed-openai": made("typed", model="openai-chat:any", structured=True),
    "typed-anthropic": made("typed", model="anthropic:any", structured=True),
}
OTHERS = {
    "triage": made("triage"),
    "impatient": loop("chat", retries=0),
    "warmth": loop("warmth"),
}

FIND = {"call": "find_book", "args": {"book_id": 10}, "save": "book"}
LEND = {"call": "lend_book", "args": {"book_id": "${book.id}", "member_id": 1, "days": 7}}
DONE = {"reply": "“${book.title}” is yours\nfor 7 days."}
RECEIPT = {"title": "Tides", "days": 7}
ALLOWED = {"model_says": {"allowed": True}}
FAULTS = ["model_rate_limited", "model_unavailable", "model_malformed"]
SCENARIOS = {
    "lend": {"solution": [FIND, LEND, DONE]},
    "talk": {"instruction": ["Is Tides in?", "Lend it."], "solution": [FIND, {"reply": "It is."}, LEND, DONE]},
    "receipt": {"solution": [FIND, LEND, {"reply": json.dumps(RECEIPT)}]},
    "output-tool": {"solution": [FIND, LEND, {"model_call": "final_result", "args": RECEIPT}]},
    "handoff": {
        "instruction": ["Is Tides in?", "Lend it."],
        "solution": [
            *(ALLOWED, {"model_call": "transfer_to_desk"}, FIND, ALLOWED, {"reply": "It is."}),
            *(LEND, ALLOWED, DONE),
        ],
    },
    "off-topic": {
        "solution": [{"model_says": {"allowed": False}}, {"reply": "No."}],
        "checks": [{"reply": {"equals": "No."}}],
    },
    "faults": {
        "solution": [FIND, LEND, DONE],
        "faults": [{"kind": kind, "on_calls": [number]} for kind, number in zip(FAULTS, (1, 2, 4), strict=True)],
    },
}


@pytest.fixture(scope="module")
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture(scope="module")
def play(tmp_path_factory, listener):
    folder = tmp_path_factory.mktemp("sdks") / "repo"
    repo = Repo(shutil.copytree(FIXTURES / "library", folder, ignore=shutil.ignore_patterns(".orch")))
    for name in ("common.txt", "apps/loops.py"):
        shutil.copy(ROOT / "tests/frameworks" / name, folder)
    outside = loop("chat", retries=0, base_url=f"http://127.0.0.1:{listener.getsockname()[1]}/v1")
    repo.contract(runtime={"install": "common.txt"}, agents={**TALKING, **STRUCTURED, **OTHERS, "outside": outside})
    for name, keys in SCENARIOS.items():
        repo.scenario(name, **{"instruction": "Lend me Tides.", **keys})
    workspace = Workspace(folder, None)
    with ExitStack() as stack:
        testbed = workspace.open(stack, ReporterGroup(), jobs=1)  # a second slot would import again
        proofs = {one.name: prove(testbed, one, False) for one in workspace.scenarios((), ())}
        yield lambda agent, scenario: run_trial(
            testbed, *plan_jobs(testbed, [proofs[scenario]], [agent], 1, (), "scripted")
        )


@pytest.mark.parametrize("agent", TALKING)
def test_a_conversation_is_played_through_the_sdks_own_loop(play, agent):
    trial = play(agent, "talk")
    assert trial.verdict == "passed", (trial.reason, trial.log)
    assert trial.replies == ["It is.", "“Tides” is yours\nfor 7 days."]
    assert [(call.turn, call.tool) for call in trial.calls] == [(1, "find_book"), (2, "lend_book")]
    assert [turn.given[-1]["role"] for turn in trial.turns] == ["user", "tool", "user", "tool"]
    assert (trial.unknown_tools, trial.malformed_arguments) == (0, 0)
    if not agent.startswith("responses"):  # the second turn's request holds the first turn
        assert trial.turns[2].input_tokens > trial.turns[1].input_tokens


@pytest.mark.parametrize(
    ("agent", "scenario"), [*((one, "receipt") for one in STRUCTURED), ("typed-openai", "output-tool")]
)
def test_a_structured_answer_is_parsed(play, agent, scenario):
    trial = play(agent, scenario)
    assert trial.verdict == "passed", (trial.reason, trial.log)
    assert json.loads(trial.reply) == RECEIPT


def test_guardrails_beside_an_agent_and_after_its_reply_get_their_own_answers(play):
    trial = play("triage", "handoff")
    assert trial.verdict == "passed", (trial.reason, trial.log)
    assert [call.tool for turn in trial.turns for call in turn.calls] == ["transfer_to_desk", "find_book", "lend_book"]
    assert trial.replies[0] == "It is."
    assert [turn.turn for turn in trial.turns if turn.text == '{"allowed": true}'] == [1, 1, 2]


def test_a_tripped_guardrail_ends_the_turn_without_a_reply(play):
    trial = play("triage", "off-topic")
    assert (trial.verdict, trial.stopped, trial.calls) == ("failed", "no_answer", []), trial.reason


@pytest.mark.parametrize("agent", ["chat-streamed", "messages-helper", "agents", "pydantic-openai", "graph-anthropic"])
def test_an_sdk_recovers_from_each_model_fault(play, agent):
    trial = play(agent, "faults")
    assert trial.verdict == "passed", (trial.reason, trial.log)
    assert [turn.fault for turn in trial.turns] == [*FAULTS[:2], None, FAULTS[2], None, None]
    assert [turn.error[:3] for turn in trial.turns[:3]] == ["429", "503", ""]
    assert trial.malformed_arguments == 0


def test_an_agent_that_gives_up_on_an_injected_fault_has_failed(play):
    trial = play("impatient", "faults")
    assert trial.verdict == "failed" and "429" in trial.reason


def test_a_hard_coded_url_is_named_as_the_cause(play, listener):
    trial = play("outside", "lend")
    port = listener.getsockname()[1]
    assert trial.verdict == "error" and f"hard-coded: it tried 127.0.0.1:{port}" in trial.reason, trial.reason
    assert select.select([listener], [], [], 0)[0] == []
    assert model_host(["db.test:5432", "models.test:11434"]) == "models.test:11434"


def test_workers_are_forked_warm_though_each_has_its_own_gateway(play):
    require_own_network()
    trials = [play("warmth", "lend") for _ in range(3)]
    assert [trial.verdict for trial in trials] == ["passed"] * 3
    seen = [json.loads(trial.reply) for trial in trials[1:]]
    assert [one["forked"] for one in seen] == [True, True] and seen[0]["url"] != seen[1]["url"]
