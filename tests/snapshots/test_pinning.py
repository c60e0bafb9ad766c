"""What a snapshot holds, and which edits to the tools it tells from harmless ones."""

import shutil

import pytest
from snapshot_support import FILE, Notes, prove, shop
from support import Repo

from orchestrator.project import snapshot_plays


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    repo = shop(Repo(tmp_path_factory.mktemp("pinned")))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CI")
        assert prove(repo).snapshot == "written"
    return repo


@pytest.fixture
def repo(pinned, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot_plays, "_PLAYS_TO_FIND_A_CHANGE", 2)
    return Repo(shutil.copytree(pinned.path, tmp_path / "repo", ignore=shutil.ignore_patterns(".orch")))


def test_what_varies_has_a_name_and_all_else_stands_as_it_is(pinned):
    listed, refused, charged, upgraded, restocked = pinned.read(FILE)["solution"]
    assert (
        listed["result"][0] | {"token": "<baseline id 1>", "since": "<now>", "born": "1990-04-01"}
        == listed["result"][0]
    )
    assert (refused["status"], refused["error"]) == ("refused", "ValueError: too much")
    assert charged["result"]["mail"].endswith("https://pay.test/1?t=<id 2>")
    assert charged["result"]["store"] == "<db.path>"
    assert charged["changes"]["charges"]["inserted"] == [
        {
            "id": "<id 1>",
            "customer": 1,
            "cents": 5000,
            "at": "<now>",
            "expires": "<now+30m as seconds>",
            "due": "2030-02-14",
            "pin": "<random>",
            "note": "<SHOP_SECRET>",
        }
    ]
    (edit,) = upgraded["changes"]["customers"]["updated"]
    assert edit["to"] == {"profile": {"plan": "pro", "by": "<id 1>"}}
    lines = restocked["changes"]["lines"]["inserted"]
    assert (lines["<count>"], len(lines["<first>"])) == (50, 3)


def test_it_is_written_the_same_on_another_day_and_in_another_sandbox(pinned, repo, monkeypatch):
    (repo.path / FILE).unlink()
    monkeypatch.setenv("ORCH_SANDBOX", "unconfined")
    prove(repo, clock="2033-07-09T23:10:00Z", update=True)
    assert (repo.path / FILE).read_bytes() == (pinned.path / FILE).read_bytes()


def test_refactors_are_no_change(repo):
    repo.edit("tools.py", "def sql(", "\n\ndef sql(")
    repo.edit("tools.py", "    key, link =", "    uuid.uuid4()\n    key, link =")
    repo.edit("tools.py", '{"id": key, "mail"', '{"store": "", "id": key, "mail"')
    repo.edit("tools.py", "?, 1)", "?, 2)")
    repo.edit(
        "tools.py",
        '    return sql("SELECT * FROM customers WHERE tenant = ?", tenant)',
        "    return json.dumps(sql('SELECT * FROM customers WHERE ? = tenant', tenant))",
    )
    proof = prove(repo)
    assert (proof.proof, proof.snapshot) == ("proved", "held"), proof.detail


def test_each_bug_is_named_by_its_tool_row_and_field(repo):
    repo.edit("tools.py", "tenant = ?", "? > 0")
    repo.edit("tools.py", "key, customer, cents,", "key, customer, cents * 2,")
    repo.edit("tools.py", "+ 1800", "+ 180")
    repo.edit("tools.py", "timedelta(30)", "timedelta(31)")
    repo.edit("tools.py", "{secrets.token_urlsafe()}", "always-the-same-token")
    repo.edit("tools.py", "charge, customer)", "str(uuid.uuid4()), customer)")
    repo.edit("tools.py", "hex, n)", "hex, n + (n == 40))")
    proof = prove(repo)
    assert (proof.proof, proof.code) == ("changed", "tool_changed")
    assert [(one.tool, one.line) for one in proof.tool_changes][:2] == [("customers", 9), ("charge", 12)]
    for words in (
        "the tool customers (",
        'result[1] is new: {"id": 2, "name": "Bob"',
        'inserts into charges {"id": "<id 1>"}: cents was 5000, and is now 10000',
        'expires was "<now+30m as seconds>", and is now "<now+3m as seconds>"',
        'due was "2030-02-14", and is now "2030-02-15"',
        "t=always-the-same-token",
        'updates customers {"id": 1}: profile.by was "<id 1>", and is now "<id 2>"',
        "inserts into lines: what it writes is as large as it was, and has other values",
        "--update-snapshots",
    ):
        assert words in proof.detail


def test_a_scenario_that_a_tool_has_made_unsolvable_names_that_tool_and_is_not_accepted(pinned, repo):
    repo.edit("tools.py", "cents > 9000", "cents > 900")
    proof = prove(repo, update=True)
    assert (proof.proof, [one.tool for one in proof.tool_changes]) == ("unsolvable", ["charge"])
    assert 'status was "ok", and is now "refused"' in proof.detail
    assert (repo.path / FILE).read_bytes() == (pinned.path / FILE).read_bytes()


def test_an_edit_to_the_words_of_a_scenario_accepts_no_bug(repo, monkeypatch):
    monkeypatch.delenv("CI")
    repo.scenario("day", instruction="Go on.", tags=["new"])
    repo.edit("tools.py", "'pro'", "'max'")
    assert prove(repo).proof == "changed"


def test_in_ci_an_outdated_snapshot_is_reported_and_left(pinned, repo):
    repo.scenario("day", solution=[{"call": "restock"}])
    proof = prove(repo, notes=(notes := Notes()))
    assert (proof.proof, proof.snapshot) == ("proved", "outdated")
    assert "would go unnoticed in 1 scenario" in notes.text
    assert (repo.path / FILE).read_bytes() == (pinned.path / FILE).read_bytes()
