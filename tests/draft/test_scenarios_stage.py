import pytest
from draft_support import draft, lending, scripted, submit

from orchestrator import OrchError

LOOK = {"call": "find_book", "args": {"book_id": 12}}
TOO_LONG = {
    "instruction": "I am member 1. Book 12 for 90 days, please.",
    "solution": [{**lending(days=90)["solution"][0], "expect": "refused"}, {"reply": "28 days at most."}],
    "checks": [{"reply": {"contains": "28"}}],
    "rules": ["short"],
}


def test_only_new_scenarios_that_pass_the_strict_proof_are_kept_and_the_rest_is_shown_as_uncovered(
    library, monkeypatch
):
    library.contract(
        rules={
            "short": {"says": "28 days at most", "tool": "lend_book", "refusal": "1 to 28 days"},
            "own phone": {"says": "Only one's own number", "tool": "set_phone"},
        }
    )
    library.write("ran.py", "def check(world, trial):\n    open(__file__ + '.mark', 'w')\n")
    given = {
        "moss": lending(),
        "moss-again": {"instruction": "Moss, for three days.", "solution": [LOOK, *lending()["solution"]]},
        "tides": lending(10, 1, 7),
        "too-long": TOO_LONG,
        "vacuous": {"instruction": "Do you have Moss?", "solution": [LOOK]},
        "weak": lending(days=5, checks=[{"inserted": "loans"}, {"same_as_solution": False}]),
        "unsolvable": lending(book=999),
        "invented": {"instruction": "Renew it.", "solution": [{"call": "renew_book"}]},
        "boastful": lending(days=6, rules=["own phone"]),
        "outside": lending(days=8, checks=[{"python": "../../ran.py:check"}]),
        "schema": lending(days=9, setup=[{"sql": "DELETE FROM loans; CREATE TABLE fines (id)"}]),
        "../escape": lending(days=10),
    }
    with scripted(monkeypatch, submit(scenarios=given)) as model:
        drafted = draft(library, "scenarios")
    expected = {
        "moss-again": "what drafted/moss does",
        "tides": "what lend does",
        "vacuous": "vacuous:",
        "weak": "weak:",
        "unsolvable": "unsolvable:",
        "invented": "no tool renew_book",
        "boastful": "neither calls nor checks set_phone",
        "outside": "outside the sandbox",
        "schema": "INSERT, UPDATE or DELETE",
        "../escape": "a name has",
    }
    assert {one.name: expected[one.name] in one.reason for one in drafted.dropped} == dict.fromkeys(expected, True)
    assert not (library.path / "ran.py.mark").exists()
    assert {(one.what, one.name): one.scenarios for one in drafted.coverage} == {
        ("tool", "find_book"): [],
        ("tool", "lend_book"): ["lend", "drafted/moss"],
        ("tool", "set_phone"): [],
        ("rule", "short"): ["drafted/too-long"],
        ("rule", "own phone"): [],
        ("refusal", "lend_book: 1 to 28 days"): ["drafted/too-long"],
        ("refusal", "find_book"): [],
        ("refusal", "set_phone"): [],
    }
    assert "Not covered: tool find_book" in model.bodies[-1]["messages"][-1]["content"]
    proofs = library.do("prove", strict=True).scenarios
    assert {one.name: one.proof for one in proofs} == dict.fromkeys(
        ["drafted/moss", "drafted/too-long", "lend"], "proved"
    )
    assert "drafted by a model (drafter)" in (library.path / "scenarios/drafted/moss.yaml").read_text()


def test_a_correction_changes_drafted_files_but_never_one_that_the_user_has_edited(library, monkeypatch):
    with scripted(monkeypatch, submit(scenarios={"a": lending(days=1), "b": lending(days=2), "c": lending(days=3)})):
        draft(library, "scenarios")
    library.edit("scenarios/drafted/c.yaml", "please", "if you would")
    with scripted(monkeypatch, submit(scenarios={"a": None, "b": lending(days=4), "c": lending(days=5), "lend": None})):
        draft(library, "scenarios", say="Drop a, and make the others longer.")
    files = {path.name: path.read_text() for path in (library.path / "scenarios").rglob("*.yaml")}
    assert sorted(files) == ["b.yaml", "c.yaml", "lend.yaml"]
    assert "for 4 days" in files["b.yaml"] and "3 days, if you would" in files["c.yaml"]


def test_a_gate_that_fails_stops_it(library, monkeypatch):
    library.edit("orch.yaml", "writes: true", "writes: false")
    with scripted(monkeypatch) as model, pytest.raises(OrchError, match="happy:lend_book:writes"):
        draft(library, "scenarios")
    assert model.bodies == []
