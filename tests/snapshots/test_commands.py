"""Snapshots as a team meets them: in the reports, with --update-snapshots, and in a checkout that is read-only."""

import subprocess
from xml.etree import ElementTree

import pytest
from support import ORCH, require_own_network

FILE = "orch-snapshots/lend.yaml"


@pytest.fixture
def desk(library, canaries_only, monkeypatch):
    monkeypatch.delenv("CI")
    library.contract(clock="2031-03-05T19:00:00Z")
    return library


def test_a_broken_tool_is_shown_at_its_line_in_every_report_until_it_is_accepted(desk, tmp_path, monkeypatch):
    monkeypatch.chdir(desk.path)
    assert "No snapshot pins find_book, set_phone" in desk.orch("prove").stdout
    desk.write("orch-snapshots/gone/old.yaml", (desk.path / FILE).read_text())
    desk.write("orch-snapshots/notes.yaml", "mine: true\n")
    desk.edit("library/tools.py", '", book_id, member_id, days)', '", book_id, member_id, days + 1)')

    files = {name: tmp_path / name for name in ("junit", "html", "annotations")}
    result = desk.orch("run", *(f"--report={name}={path}" for name, path in files.items()))
    assert result.returncode == 3, result.stdout + result.stderr
    for text in (result.stdout, *(path.read_text() for path in files.values())):
        assert "days was 7, and is now 8" in text
    assert "library/tools.py,line=" in files["annotations"].read_text()
    assert ElementTree.parse(files["junit"]).find(".//testcase").get("file").endswith("library/tools.py")

    with desk.project() as project:
        assert project.run().scenarios[0].proof == "changed"
    accepted = desk.orch("prove", "--update-snapshots")
    assert accepted.returncode == 0
    assert "days was 7, and is now 8" in accepted.stdout
    assert sorted(path.name for path in (desk.path / "orch-snapshots").iterdir()) == ["lend.yaml", "notes.yaml"]
    assert desk.do("run").exit_status == 0


def test_an_unreadable_snapshot_blocks_its_scenario_and_is_not_written_over(desk):
    desk.write(FILE, "<<<<<<< HEAD\n")
    (proof,) = desk.do("prove").scenarios
    assert (proof.proof, proof.code, (desk.path / FILE).read_text()) == (
        "broken",
        "snapshot_unreadable",
        "<<<<<<< HEAD\n",
    )


def test_the_agents_copy_has_no_snapshot_wherever_they_are_kept(desk):
    desk.contract(snapshots="tests/pinned")
    desk.write("tests/pinned/other.yaml", "the answer\n")
    desk.agents("import os\n\ndef looks(message):\n    return str(os.path.exists('tests/pinned'))\n", "looks")
    assert desk.do("run").trials[0].reply == "False"
    assert (desk.path / "tests/pinned/lend.yaml").is_file()


def test_with_snapshots_off_none_is_written(desk):
    desk.contract(snapshots=False)
    assert desk.do("prove").scenarios[0].snapshot == ""
    assert not (desk.path / "orch-snapshots").exists()
    assert "snapshots: false" in desk.do("prove", update_snapshots=True).error


def test_a_read_only_checkout_runs_and_says_what_it_could_not_write(desk, tmp_path, monkeypatch):
    require_own_network()
    monkeypatch.setenv("ORCH_CACHE_DIR", str(tmp_path / "cache"))
    read_only = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", desk.path, desk.path]
    command = [*read_only, ORCH, "run", "--sandbox", "unconfined", "--repo", desk.path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "cannot be written to" in done.stdout
    assert list((tmp_path / "cache").glob("checkout-*/runs/*/run.json"))
