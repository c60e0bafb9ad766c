"""What a replay says of a tool that has changed, and what `--model refresh` records."""

import json
import shutil
from datetime import UTC, datetime

import pytest
from provider_support import calls, desk, providing, says, with_agents
from support import FIXTURES

from orchestrator.contract.load import load_contract
from orchestrator.formats.secrets import Secrets
from orchestrator.models.exchange import Reply, RoutedRequest, Unanswerable
from orchestrator.models.protocols import OpenAIChat
from orchestrator.models.recordings import Circumstances, Recording, RecordingFile
from orchestrator.models.replay import Replay, ToolEvidence
from orchestrator.records.data import Call
from orchestrator.records.results import Trial
from orchestrator.registry import installed

RECORDING = "orch-recordings/lend/desk.1.json"


def looks_first(body):
    """The solution never calls find_book, so no snapshot pins it."""
    return calls("find_book", {"book_id": 10}) if len(body["messages"]) == 2 else lends(body)


def lends(body):
    if len(body["messages"]) > 4:
        return says("Tides is yours.")
    status, answer = desk({"messages": [{"role": "user"}]})
    answer["choices"][0]["message"]["tool_calls"][0]["id"] = "call_2"
    return status, answer


def test_refresh_records_what_is_missing_or_stale_but_never_over_a_change_that_is_not_accepted(library, monkeypatch):
    def run(model, **plan):
        provider.requests.clear()
        report = library.do("run", model=model, **plan)
        assert report.trials, (report.error, report.scenarios)
        return report.trials[0], len(provider.requests)

    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setenv("BRANCH", "Harbour Street")
    with_agents(library)
    library.contract(runtime={"pass_env": ["BRANCH"]})
    with providing(monkeypatch, desk=looks_first) as provider:
        trial, asked = run("refresh")
        assert (trial.verdict, asked) == ("passed", 3), trial.reason
        kept = (library.path / RECORDING).read_bytes()
        trial, asked = run("refresh")
        assert (trial.verdict, asked) == ("passed", 0), trial.reason

        # The edited prompt differs first, and must not hide the tool.
        library.edit("trying.py", "of a library", "of the library")
        library.edit("library/tools.py", "return found[0] if", "return dict(found[0], id=11) if")
        trial, asked = run("refresh")
        assert (trial.verdict, asked, (library.path / RECORDING).read_bytes()) == ("error", 0, kept)
        assert "the tool find_book has changed" in trial.reason and "result.id" in trial.reason
        assert "orch-snapshots/lend.yaml has accepted no change" in trial.reason and "--model" not in trial.reason

        library.edit("trying.py", "of the library", "of a library")
        library.edit("library/tools.py", "dict(found[0], id=11)", "found[0]")
        library.edit("library/tools.py", '"days": days}', '"days": days, "fee": 0}')
        trial, _ = run("replay", update_snapshots=True)
        assert "has accepted a change in lend_book" in trial.reason and "--model refresh" in trial.reason
        trial, asked = run("refresh")
        assert (trial.verdict, asked) == ("passed", 3), trial.reason
    assert json.loads((library.path / RECORDING).read_bytes())["calls"][1]["result"]["fee"] == 0
    assert "only some of its trials" in library.do("regrade", run="last").error


def test_each_version_of_the_format_replays_and_names_a_tool_whose_result_has_changed(library):
    with_agents(library, one=("run", {}), two=("run", {}))
    (library.path / RECORDING).parent.mkdir(parents=True)
    for version, agent in enumerate(("one", "two"), 1):
        copy = library.path / RECORDING.replace("desk", agent)
        shutil.copy(FIXTURES / f"recordings/version-{version}.json", copy)
        library.edit(str(copy), '"agent": "desk"', f'"agent": "{agent}"')
    assert [trial.verdict for trial in library.trials("replay")] == ["passed", "passed"]
    library.edit("library/tools.py", '"days": days}', '"days": days + 1}')
    for trial in library.trials("refresh"):
        assert trial.verdict == "error" and "the tool lend_book has changed" in trial.reason
        assert "orch-snapshots/lend.yaml" in trial.reason and "--model" not in trial.reason


def found(title, book_id=10, **more):
    return [Call(tool="find_book", args={"book_id": book_id}, status="ok", result={"title": title, **more})]


def shown_as_result(text, prompt="Help.", argument="book_id"):
    function = {"name": "find_book", "parameters": {"properties": {argument: {}}}}
    result = {"role": "tool", "tool_call_id": "call_Zq81LmPo45XcVb77Rt02", "content": text}
    return {"messages": [{"role": "system", "content": prompt}, result], "tools": [{"function": function}]}


def shown_in_prompt(text):
    return {"messages": [{"role": "system", "content": text}]}


@pytest.mark.parametrize(
    ("then", "now", "present_calls", "is_the_tool"),
    [
        (shown_as_result("Tides"), shown_as_result("Ebbs"), found("Ebbs"), True),
        (shown_in_prompt("Tides"), shown_in_prompt("Ebbs"), found("Ebbs"), True),
        (shown_as_result("Tides"), shown_as_result("Ebbs"), found("Ebbs", book_id=11), True),
        (shown_as_result("Tides"), shown_as_result("Sorry, it broke"), [], True),
        (shown_as_result("Tides"), shown_as_result("Title: Tides"), found("Tides"), False),
        (shown_as_result("Tides"), shown_as_result("Tides", prompt="Be brief."), found("Tides", took=3), False),
        (shown_as_result("Tides"), shown_as_result("id is missing", argument="id"), [], False),
    ],
    ids=["result", "in a prompt", "other arguments", "never called", "reworded", "never shown", "new schema"],
)
def test_refresh_tells_a_changed_tool_from_an_edit_although_another_request_comes_between(
    tmp_path, then, now, present_calls, is_the_tool
):
    def request(body):
        return RoutedRequest("/v1/chat/completions", body, provider="openai", protocol=OpenAIChat())

    file = RecordingFile.of(tmp_path, Trial(scenario="lend", agent="desk", number=1), [])
    circumstances = Circumstances(datetime.now(UTC))
    first, between = request(shown_in_prompt("Help.")), request(shown_in_prompt("Is this polite?"))
    recording = Recording(file, Secrets(), circumstances)
    recording.add(first, Reply(*(calls("find_book", {"book_id": 10}) if "tools" in then else says("Yes."))))
    recording.add(between, Reply(*says("Yes.")))
    recording.add(request(then), Reply(*says("Here it is.")))
    recording.save(found("Tides"))

    contract = load_contract(FIXTURES, installed(), text="version: 1")
    replay = Replay(file, contract, lambda _: False, circumstances, ToolEvidence(lambda: present_calls))
    replay.reply(first)
    replay.reply(between)
    with pytest.raises(Unanswerable) as raised:
        replay.reply(request(now))
    assert ("the tool find_book has changed" in str(raised.value)) == is_the_tool
    assert replay.needs_recording != is_the_tool
