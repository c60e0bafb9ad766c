"""What a replay says of a tool that has changed, and what `--model refresh` records."""

import json
import shutil

from provider_support import calls, desk, providing, says, with_agents
from support import FIXTURES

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
