"""A model protocol is one plugin. `orch_lyre.py` is installed by entry point, as a user's would be."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from draft_support import draft, lending
from provider_support import LEND, files_with, serving
from support import Repo

from orchestrator.contract.schema import json_schema
from orchestrator.errors import InputError
from orchestrator.registry import installed

KEY = "lyre-made-up-key-for-tests"
SOLUTION = [{"call": "lend_book", "args": LEND}, {"reply": "Tides is yours."}]
AGENT = """
    import json, os, random, urllib.error, urllib.request
    from library import tools

    contents = []

    def post(action):
        body = {"contents": contents, "functions": {"lend_book": {}}, "trace": random.random()}
        url = f"{os.environ['LYRE_URL']}/v2/models/lyre-desk:{action}"
        request = urllib.request.Request(url, json.dumps(body).encode(), {"X-Lyre-Key": os.environ["LYRE_KEY"]})
        return urllib.request.urlopen(request)

    def ask(stream):
        if not stream:
            return json.load(post("compose"))["parts"]
        events = [json.loads(line[5:]) for line in post("streamCompose?alt=sse") if line.startswith(b"data:")]
        return [part for event in events for part in event["parts"]]

    def run(message, stream=False):
        contents.append({"role": "user", "parts": [{"text": message}]})
        while True:
            parts = ask(stream)
            contents.append({"role": "model", "parts": parts})
            calls = [part["call"] for part in parts if "call" in part]
            if not calls:
                return "".join(part["text"] for part in parts)
            for call in calls:
                contents.append({"result": json.dumps(getattr(tools, call["name"])(**call["args"]))})

    def careful(message):
        size = json.load(post("measure"))["size"]
        try:
            return run(message)
        except urllib.error.HTTPError as error:
            return f"{size > 0} {error.code} {json.load(error)['trouble']}"
"""


@pytest.fixture
def lyre(tmp_path_factory, monkeypatch):
    site = Repo(tmp_path_factory.mktemp("site"))
    shutil.copy(Path(__file__).with_name("orch_lyre.py"), site.path)
    site.write("orch_lyre-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: orch-lyre\nVersion: 1.0\n")
    site.write("orch_lyre-1.0.dist-info/entry_points.txt", "[orch]\nlyre = orch_lyre\n")
    monkeypatch.syspath_prepend(site.path)
    installed.cache_clear()
    yield
    installed.cache_clear()
    sys.modules.pop("orch_lyre", None)


def with_agent(library, function="run", **args):
    library.write("trying.py", AGENT)
    library.contract(agents={"desk": {"entry": f"trying:{function}", "args": args}})


def provider(monkeypatch, variable="LYRE_URL", **models):
    """Each model is a function from a request's `contents` to the parts of its answer, or to a status and a body."""

    def answer(path, body):
        model, _, action = path.removeprefix("/v2/models/").partition(":")
        parts = models[model.removeprefix("lyre-")](body["contents"])
        if isinstance(parts, tuple):
            return parts
        if action == "compose":
            return 200, {"parts": parts, "read": 7, "done": True}
        events = [*({"parts": [part]} for part in parts), {"parts": [], "read": 7, "done": True}]
        return 200, [": keep alive\r\n\r\n", *(f"data: {json.dumps(event)}\r\n\r\n" for event in events)]

    monkeypatch.setenv("LYRE_KEY", KEY)
    return serving(monkeypatch, answer, {variable: ""})


def desk(contents):
    if "result" in contents[-1]:
        return [{"text": "Tides is "}, {"text": "yours."}]
    if contents[-1]["parts"] == [{"text": "A book?"}]:
        return [{"text": "What is your number?"}]
    return [{"call": {"name": "lend_book", "args": LEND}}]


@pytest.mark.parametrize("stream", [False, True])
def test_a_script_answers_in_the_protocol(lyre, library, stream):
    with_agent(library, stream=stream)
    library.scenario(solution=SOLUTION)
    [trial] = library.trials("scripted")
    assert (trial.verdict, trial.reply) == ("passed", "Tides is yours."), trial.reason
    assert [(turn.model, len(turn.calls)) for turn in trial.turns] == [("lyre-desk", 1), ("lyre-desk", 0)]


def test_the_protocol_writes_the_gateways_errors_and_answers_its_own_endpoints(lyre, library):
    with_agent(library, "careful")
    library.scenario(faults=[{"kind": "model_rate_limited"}])
    [trial] = library.trials("scripted")
    assert trial.reply == "True 429 rate limit reached"


def test_a_stream_with_a_user_and_a_judge_is_recorded_and_replays_with_or_without_the_stream(
    lyre, library, monkeypatch
):
    with_agent(library, stream=True)
    library.contract(model={"user": "lyre-person"})  # the judge is left to be the agent's own model
    library.scenario(instruction="A book?", user="You are member 1.", solution=SOLUTION, checks=[{"judge": "It lent."}])

    def desk_and_judge(contents):
        return [{"text": '{"verdict": "yes"}'}] if contents[0]["role"] == "system" else desk(contents)

    with provider(monkeypatch, desk=desk_and_judge, person=lambda _: [{"text": "I am member 1. [END]"}]) as server:
        [recorded] = library.trials("record")
    assert (recorded.verdict, recorded.messages) == ("passed", ["A book?", "I am member 1."]), recorded.reason
    assert [check.status for check in recorded.checks if check.judged] == ["passed"]
    assert recorded.usage.input_tokens == 21
    streamed = "/v2/models/lyre-desk:streamCompose?alt=sse"
    paths = [streamed, "/v2/models/lyre-person:compose", streamed, streamed, "/v2/models/lyre-desk:compose"]
    assert [path for path, _, _ in server.requests] == paths
    assert {(headers["x-lyre-key"], headers["authorization"]) for _, headers, _ in server.requests} == {(KEY, None)}
    assert not files_with(library.path, KEY)

    monkeypatch.delenv("LYRE_KEY")
    for stream in (True, False):
        with_agent(library, stream=stream)
        [replayed] = library.trials("replay")
        assert (replayed.verdict, replayed.replies) == ("passed", recorded.replies), replayed.reason
        assert [turn.by for turn in replayed.turns] == ["agent", "user", "agent", "agent", "judge"]


@pytest.mark.parametrize(("trouble", "verdict"), [("you are out of strings", "error"), ("no such chord", "failed")])
def test_the_protocol_says_whose_fault_an_error_is(lyre, library, monkeypatch, trouble, verdict):
    with_agent(library)
    with provider(monkeypatch, desk=lambda _: (400, {"trouble": trouble})):
        [trial] = library.trials("live")
    assert (trial.verdict, trial.turns[0].error) == (verdict, f"400 {trouble}")


def test_a_provider_of_the_contracts_drafts_in_the_protocol(lyre, library, monkeypatch):
    def drafter(contents):
        if len(contents) > 2:
            return [{"text": "Done."}]
        return [{"call": {"name": "submit", "args": {"scenarios": {"moss": lending()}}}}]

    harp = {"api": "lyre", "url_env": "HARP_URL", "key_env": "LYRE_KEY"}
    library.contract(model={"providers": {"harp": harp}, "draft": {"name": "drafter", "provider": "harp"}})
    with provider(monkeypatch, "HARP_URL", drafter=drafter) as server:
        assert draft(library, "scenarios").status == 0
    assert (library.path / "scenarios/drafted/moss.yaml").is_file()
    _, headers, body = server.requests[1]
    assert (
        headers["x-lyre-key"] == KEY
        and "submit" in body["functions"]
        and "Took 1 of 1" in body["contents"][3]["result"]
    )


def test_the_schema_offers_the_protocol(lyre):
    api = json_schema("contract", installed())["$defs"]["Provider"]["properties"]["api"]
    assert api["anyOf"][0]["enum"] == ["openai", "openai_responses", "anthropic", "azure_openai", "lyre"]


def test_a_protocol_that_is_not_installed_is_refused_at_its_line(library):
    library.contract(model={"providers": {"harp": {"api": "lyre"}}})
    with pytest.raises(InputError, match=r"orch\.yaml:\d+: model.providers.harp.api: no protocol lyre is installed"):
        library.trials()
