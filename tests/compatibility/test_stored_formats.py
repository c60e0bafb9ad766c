"""Each folder under fixtures/released holds what a release wrote and read. None is ever edited."""

import json
import shutil

import pytest
from draft_support import draft
from support import FIXTURES, Repo

from orchestrator.runs.store import RunStore, load_run
from orchestrator.sandbox.janitor import sweep

pytestmark = pytest.mark.parametrize("kept", sorted((FIXTURES / "released").glob("[0-9]*")), ids=lambda path: path.name)


@pytest.fixture
def shed(kept, tmp_path):
    repo = Repo(shutil.copytree(kept / "repo", tmp_path / "repo"))
    shutil.copytree(kept / "run", repo.path / ".orch/runs" / json.loads((kept / "run/run.json").read_text())["run"])
    return repo


def verdicts(report):
    return {trial.key: trial.verdict for trial in report.trials}


def within(now, then):
    """What is there now, without the fields that were added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: within(now[key], then[key]) for key in then if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        return list(map(within, now, then))
    return now


def test_a_stored_run_and_a_printed_one_open_whole(kept):
    printed = json.loads((kept / "printed.json").read_text("utf-8"))
    assert {trial["verdict"] for trial in printed["trials"]} == {"passed", "failed", "error"}
    for path in (kept / "run", kept / "printed.json"):
        assert within(load_run(path).model_dump(mode="json"), printed) == printed


def test_a_run_that_is_opened_to_go_on_keeps_its_trajectories(kept, shed):
    (folder,) = (shed.path / ".orch/runs").iterdir()
    with RunStore(folder, load_run(folder)):
        pass
    assert (folder / "trajectories.jsonl").read_bytes() == (kept / "run/trajectories.jsonl").read_bytes() != b""


def test_the_contract_scenarios_and_recordings_give_the_same_verdicts_and_so_does_a_regrade(kept, shed):
    then, regraded = verdicts(load_run(kept / "run")), shed.do("regrade", run="last")
    assert (regraded.error, verdicts(regraded)) == ("", then)
    assert verdicts(shed.do("run", agents=["clerk", "careless"])) == then


def test_a_draft_that_was_not_yet_written_is_still_offered(kept, shed):
    shed.write(".orch/drafts/scenarios.json", (kept / "draft.json").read_bytes())
    assert [change.path.name for change in draft(shed, "scenarios", write=False).changes] == ["unknown-tool.yaml"]


def test_what_a_dead_run_left_is_still_removed(kept, tmp_path):
    for name in ("left", "struck-out"):
        (tmp_path / name).mkdir()
    (ledger := tmp_path / "ledger.jsonl").write_text(
        (kept / "ledger.jsonl").read_text().replace("FOLDER", str(tmp_path))
    )
    assert [why for _, why in sweep(ledger)] == [""]
    assert [(tmp_path / name).exists() for name in ("left", "struck-out")] == [False, True]


@pytest.mark.parametrize("file", ["orch.yaml", "scenarios/hire.yaml", "run.json", "trials.jsonl"])
def test_a_file_of_a_later_version_is_refused_as_such(shed, file):
    (path,) = shed.path.rglob(file)
    text = path.read_text("utf-8")
    path.write_text(text.replace("version: 1", "version: 99").replace('"version": 1', '"version": 99'), "utf-8")
    assert "later orch" in shed.do("regrade", run="last").error
