import itertools
import json
import shlex
import shutil
from datetime import UTC, datetime

import pytest
from provider_support import LEND, calls, desk, providing, refuses, says, with_agents
from support import FIXTURES

from orchestrator.contract.load import load_contract
from orchestrator.errors import OrchError
from orchestrator.formats.secrets import Secret, Secrets
from orchestrator.models.exchange import Reply, RoutedRequest, Unanswerable
from orchestrator.models.protocols import OpenAIChat
from orchestrator.models.recordings import Circumstances, Recording, RecordingFile
from orchestrator.models.replay import Replay
from orchestrator.records.results import Trial
from orchestrator.registry import installed

NOW = Circumstances(datetime.now(UTC))
KEPT = FIXTURES / "recordings" / "version-1.json"


def recording_file(folder, scenario="lend"):
    return RecordingFile.of(folder, Trial(scenario=scenario, agent="desk", number=1), [])


def asking(text):
    body = {"messages": [{"role": "user", "content": text}]}
    return RoutedRequest("/v1/chat/completions", body, provider="openai", protocol=OpenAIChat())


def replay(one):
    return Replay(one, load_contract(FIXTURES, installed(), text="version: 1"), lambda _: False, NOW)


def test_each_of_k_trials_replays_its_own_answers(library, monkeypatch):
    days = itertools.count(6)

    def varying(body):
        return desk(body) if body["messages"][-1]["role"] == "tool" else calls("lend_book", LEND | {"days": next(days)})

    def run(model, trials=3):
        return library.do("run", model=model, trials=trials).trials

    with_agents(library)
    with providing(monkeypatch, desk=varying):
        recorded = [(trial.calls[0].args["days"], trial.verdict) for trial in run("record")]
    assert sorted(recorded) == [(6, "failed"), (7, "passed"), (8, "failed")]
    *replayed, extra = run("replay", 4)
    assert [(trial.calls[0].args["days"], trial.verdict) for trial in replayed] == recorded
    assert extra.verdict == "error" and "desk.4.json is missing" in extra.reason
    assert f"orch run lend --agent desk --trials 4 --repo {library.path} --model refresh" in extra.reason


def test_replay_follows_clocks_and_generated_ids_but_not_an_edit(library, monkeypatch):
    source = """
    import datetime, uuid
    def stamped(message):
        ticket = uuid.uuid4().hex
        reply = run(message, "repeats", f"It is {datetime.datetime.now()}. Ticket {ticket}")
        return f"{ticket in reply}"

    def prompted(message, prompt):
        return run(message, prompt=prompt)

    def tooled(message):
        TOOLS[0]["function"]["description"] = "Lend one book."
        return run(message)

    def muddled(message):
        answer = ask("desk", [{"role": "user", "content": message}])
        result = {"role": "tool", "content": "", "tool_call_id": answer["tool_calls"][0]["id"]}
        return ask("desk", [{"role": "user", "content": message}, answer, result])["content"]

    def stops_early(message):
        return run(message)
    """
    edits = {
        "wording": ("Be brief.", "Be kind."),
        "date": ("Loans end on 2031-03-01.", "Loans end on 2031-03-02."),
        "hour": ("We close on 2031-03-01 17:00.", "We close on 2031-03-01 19:00."),
        "minute": ("The desk opens at 9:00.", "The desk opens at 9:05."),
        "amount": ("The fine is 250000.", "The fine is 350000."),
        "order": ("Mention order A10012.", "Mention order A10013."),
    }

    def agents(side):
        plain = {name: (name, {}) for name in ("stamped", "tooled", "muddled", "stops_early")}
        with_agents(library, source, **plain, **{k: ("prompted", {"prompt": v[side]}) for k, v in edits.items()})

    def repeats(body):
        return says(body["messages"][0]["content"]) if body["messages"][-1]["role"] == "tool" else desk(body)

    agents(0)
    with providing(monkeypatch, repeats=repeats):
        assert {trial.verdict for trial in library.trials("record") if trial.agent != "muddled"} == {"passed"}
    agents(1)
    library.edit("trying.py", "Lend one book.", "Lend any book.")
    library.edit("trying.py", 'answer["tool_calls"][0]["id"]', '"call_" + uuid.uuid4().hex')
    library.edit("trying.py", "def stops_early(message):", "def stops_early(message):\n    return 'Done.'")
    trials = {trial.agent: trial for trial in library.trials("replay")}
    assert (trials["stamped"].verdict, trials["stamped"].reply) == ("passed", "True")
    assert trials["stops_early"].verdict == "failed"
    for name, shown in {**edits, "tooled": ("one book", "any book"), "muddled": ("call_Zq81", "tool_call_id")}.items():
        assert trials[name].verdict == "error", name
        assert all(text in trials[name].reason for text in (*shown, f"orch run lend --agent {name} ")), name


def test_a_recording_of_version_1_replays_and_outlasts_a_failed_attempt_to_record(library, monkeypatch):
    with_agents(library)
    (library.path / "orch-recordings/lend").mkdir(parents=True)
    shutil.copy(KEPT, library.path / "orch-recordings/lend/desk.1.json")
    with providing(monkeypatch, desk=lambda _: refuses(503)) as provider:
        assert [trial.verdict for trial in library.trials("record")] == ["error"]
        assert [(trial.verdict, trial.reply) for trial in library.trials("replay")] == [("passed", "Tides is yours.")]
    assert len(provider.requests) == 1


@pytest.fixture
def saved(tmp_path):
    recording = Recording(one := recording_file(tmp_path), Secrets(), NOW)
    recording.add(asking("Grüezi"), Reply(*says("Hello")))
    recording.save()
    return one


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recording_opens_as_an_editor_saves_it(saved, encoding):
    saved.path.write_bytes(saved.path.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    assert replay(saved).reply(asking("Grüezi")).body == says("Hello")[1]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda text: text[:-40], "is damaged"),
        (lambda _: "", "is damaged"),
        (lambda _: "[]", "is damaged"),
        (lambda _: "[" * 100_000, "is damaged"),
        (lambda text: text.replace('"choices"', '"chosen"'), "is damaged"),
        (lambda text: text.replace('"request"', '"kept": {"tools": 2}, "request"'), "is damaged"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "needs a later orch"),
        (lambda text: json.dumps(json.loads(text) | {"exchanges": []}), "has no answer left"),
    ],
)
def test_a_recording_that_cannot_be_used_is_named_with_the_command(saved, spoil, said):
    saved.path.write_text(spoil(saved.path.read_text("utf-8")), "utf-8")
    with pytest.raises(Unanswerable, match=rf"(?s)desk\.1\.json.*{said}.*orch run lend --agent desk --model refresh"):
        replay(saved).reply(asking("Grüezi"))


def test_every_scenario_has_a_file_of_its_own_inside_the_folder(tmp_path):
    names = ["a/b", "a//b", "a/./b", "a[../../..]", "a/../../x", 'a[it\'s: "x"?]', "-a", "書" * 200, "書" * 200 + "2"]
    for name in names:
        Recording(one := recording_file(tmp_path / "kept", name), Secrets(), NOW).save()
        assert name in shlex.split(one.command)
    assert sorted(json.loads(path.read_bytes())["scenario"] for path in tmp_path.glob("kept/**/*.json")) == sorted(
        names
    )


def test_a_secret_becomes_the_placeholder_and_the_recording_stays_whole(tmp_path):
    secret = 'pä"ss-word'
    secrets = Secrets([Secret(name, value, True) for name, value in (("A", secret), ("B", "1234567"))])
    recording = Recording(one := recording_file(tmp_path), secrets, NOW)
    recording.add(asking(json.dumps([secret]) + secret), Reply(200, says(secret)[1] | {"created": 1234567}))
    recording.save()
    assert "ss-word" not in one.path.read_text("utf-8")
    assert replay(one).reply(asking('["orch-placeholder"]orch-placeholder')).status == 200


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OrchError, match="cannot be written"):
        Recording(recording_file(tmp_path / "file"), Secrets(), NOW).save()


def test_a_stream_that_cannot_be_replayed_is_not_recorded_as_an_empty_answer(library, monkeypatch):
    legacy = """
    def legacy(message):
        return post({"model": "old", "prompt": message, "stream": True}, "/completions").read().decode()
    """
    with_agents(library, legacy, legacy=("legacy", {}))
    with providing(monkeypatch, old=lambda _: (200, ['data: {"choices": [{"text": "Yes"}]}\n\n'])) as provider:
        [trial] = library.trials("record")
    assert trial.verdict == "error" and "cannot record a streamed POST /v1/completions" in trial.reason
    assert not provider.requests
