import json
from contextlib import closing

import pytest

from orchestrator.sandbox.janitor import Janitor, ledgers, remove_folder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def dead_ledger(*entries):
    """As a power cut leaves one: unlocked, and with its last line cut short."""
    lines = [json.dumps({"version": 1, "id": str(index), **entry}) for index, entry in enumerate(entries)]
    (path := ledgers() / "dead.jsonl").write_text("\n".join([*lines, '{"version": 1, "i']))
    return path


def folder(path):
    path.mkdir()
    return {"remove": "orchestrator.sandbox.janitor:remove_folder", "args": {"path": str(path)}}


def test_clean_removes_what_a_dead_run_left_and_nothing_of_a_live_ones(repo, tmp_path):
    dead, live = tmp_path / "dead", tmp_path / "live"
    ledger = dead_ledger(folder(dead))
    with closing(Janitor()) as janitor, janitor.own(remove_folder, path=str(live)):
        live.mkdir()
        result = repo.orch("clean", "--json")
        assert (result.returncode, result.json["removed"], result.json["live_runs"]) == (0, [f"folder {dead}"], 1)
        assert (dead.exists(), ledger.exists(), live.exists()) == (False, False, True)


def test_what_cannot_be_removed_is_named_without_its_password_and_tried_again(repo, tmp_path):
    stuck = {"remove": "uninstalled_plugin:remove_queue", "args": {"url": "amqp://me:secret@localhost/jobs"}}
    ledger = dead_ledger(folder(tmp_path / "dead"), stuck)
    result = repo.orch("clean")
    assert result.returncode == 4
    for words in ("removed folder", "could not remove queue amqp://localhost/jobs", "No module named", ledger.name):
        assert words in result.stdout
    (tmp_path / "uninstalled_plugin.py").write_text("def remove_queue(url): pass")
    again = repo.orch("clean", "--json", env={"PYTHONPATH": str(tmp_path)})
    assert (again.returncode, again.json["removed"], ledger.exists()) == (0, ["queue amqp://localhost/jobs"], False)


def test_an_environment_is_removed_only_when_asked_and_not_in_use(library, cache):
    library.write("requirements.txt", "")
    library.contract(runtime={"install": "requirements.txt"})
    with library.project(sandbox="local"):
        (environment,) = cache.glob("environments/*/")
        assert library.orch("clean", "--cache", "--json").json["in_use"] == [f"environment {environment}"]
    assert library.orch("clean").stdout == "Nothing to remove.\n"
    assert library.orch("clean", "--cache", "--json").json["removed"] == [f"environment {environment}"]
    assert not environment.exists()


def test_doctor_names_leftovers_and_removes_none(repo, tmp_path):
    dead_ledger(folder(tmp_path / "dead"))
    assert "dead runs left 1 thing. Run:  orch clean" in repo.orch("doctor").stdout
    assert (tmp_path / "dead").exists()
