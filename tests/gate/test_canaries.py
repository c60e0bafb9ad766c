import shutil
from pathlib import Path

import pytest
from support import Repo


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    site = Repo(tmp_path_factory.mktemp("site"))
    shutil.copy(Path(__file__).with_name("shelf_kinds.py"), site.path)
    site.write("shelves-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: shelves\nVersion: 1.0\n")
    site.write("shelves-1.0.dist-info/entry_points.txt", "[orch]\nshelves = shelf_kinds\n")
    return {"PYTHONPATH": str(site.path)}


def world(kind):
    return {"kind": kind, "build": [{"rows": {"jars": [{"id": 1, "label": "salt"}]}}]}


@pytest.fixture(scope="module")
def broken(tmp_path_factory, stranger):
    repo = Repo(tmp_path_factory.mktemp("broken"))
    worlds = {kind: world(kind) for kind in ("shelf", "shared", "sticky", "drifting", "writable")}
    repo.contract(worlds=worlds, probes={"waive": {"canary:*": "we are in a hurry"}})
    return repo.orch("provision", "--json", env=stranger)


@pytest.mark.parametrize(
    ("kind", "failures"),
    [("shelf", []), ("shared", ["isolation"]), ("drifting", ["counters"]), ("writable", ["read-only"])],
)
def test_a_kind_fails_the_canary_for_its_defect_and_no_other(broken, kind, failures):
    failed = [probe["id"] for probe in broken.json["probes"] if probe["status"] == "failed"]
    assert [one for one in failed if f":{kind}:" in one] == [f"canary:{kind}:{case}" for case in failures]


def test_a_kind_that_does_not_reset_fails_and_no_waiver_helps(broken):
    (probe,) = (probe for probe in broken.json["probes"] if probe["id"] == "canary:sticky:reset")
    assert (probe["status"], broken.json["gate"], broken.returncode) == ("failed", "failed", 3)
    assert "does not reset" in probe["detail"]
    assert "cannot be waived" in probe["fix"]


def test_a_minimal_third_party_kind_is_gated_and_graded(repo, stranger):
    repo.write(
        "pantry.py",
        """
        import json, os, pathlib

        def add_jar(label: str):
            file = pathlib.Path(os.environ["SHELF"])
            jars = json.loads(file.read_text())["jars"]
            file.write_text(json.dumps({"jars": [*jars, {"id": len(jars) + 1, "label": label}]}))

        def right(message): add_jar("rice")
        def wrong(message): add_jar("oats")
        """,
    )
    repo.contract(
        worlds={"shelf": {**world("shelf"), "env": {"SHELF": "${path}"}}},
        tools={"add_jar": "pantry:add_jar"},
        agents={"right": "pantry:right", "wrong": "pantry:wrong"},
    )
    repo.scenario(instruction="Rice, please.", solution=[{"call": "add_jar", "args": {"label": "rice"}}])
    result = repo.orch("run", "--json", "--agent", "right", "--agent", "wrong", env=stranger)
    assert [trial["verdict"] for trial in result.json["trials"]] == ["passed", "failed"]
    assert result.returncode == 1


def test_tools_that_use_a_store_of_their_own_fail_the_binding_canary(library):
    library.write("own.py", "def find_book(book_id: int):\n    return {'title': 'Tides'}\n")
    library.contract(tools={"find_book": "own:find_book"})
    library.scenario(solution=[])
    report = library.do("run")
    assert report.error == ""
    assert [probe.id for probe in report.probes if probe.status == "failed"] == ["canary:db:binding"]
    assert (report.exit_status, report.scenarios, report.trials) == (3, [], [])


@pytest.mark.parametrize(("waived", "status"), [("happy:*", "warning"), ("happy:one:*", "failed")])
def test_tools_that_all_wait_for_a_set_up_leave_the_binding_open_only_if_each_is_waived(library, waived, status):
    library.write("own.py", "def one():\n    raise KeyError\n\ndef two():\n    raise KeyError\n")
    library.contract(tools={"one": "own:one", "two": "own:two"}, probes={"waive": {waived: "they need a set-up"}})
    probes = {probe.id: probe.status for probe in library.do("provision").probes}
    assert probes["canary:db:binding"] == status
