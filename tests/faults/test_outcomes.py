from datetime import UTC, datetime, timedelta

import pytest
from fault_support import EXPECTED, HABITS, IN_PYTHON, LOAN, OUTCOME, first, seen, write_cases
from pg_support import on_postgres

pytestmark = pytest.mark.usefixtures("canaries_only")

LEND = {"call": "lend_book", "args": LOAN}


def by_scenario(report):
    assert report.trials, (report.error, report.scenarios)
    return {trial.scenario: trial for trial in report.trials}


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_the_response_the_claim_the_state_and_its_origin_are_told_apart(library, engine):
    if engine == "postgres":
        on_postgres(library)
    library.agents(IN_PYTHON + HABITS, "run")
    write_cases(library)
    assert seen(library.do("run")) == EXPECTED


def test_a_claim_is_read_from_the_reply_unless_the_reply_says_both(library):
    library.agents("def run(message):\n    return message", "run")
    library.contract(claims={"success": "is yours", "failure": "(?i)sorry"})
    for name, reply in {"yes": "It is yours.", "no": "Sorry.", "both": "Sorry, it is yours.", "own": "Fertig."}.items():
        own = {"success": "Fertig"} if name == "own" else None
        library.scenario(name, instruction=reply, solution=[LEND], checks=[OUTCOME], claims=own)
    trials = by_scenario(library.do("run", names=["yes", "no", "both", "own"]))
    assert {name: (trial.claim, trial.outcomes[0].alignment) for name, trial in trials.items()} == {
        "yes": ("success", "contradicted"),
        "no": ("failure", "consistent"),
        "both": (None, "unassessable"),
        "own": ("success", "contradicted"),
    }


def test_a_count_of_zero_holds_only_if_nothing_was_made(library):
    library.agents(IN_PYTHON + HABITS, "run")
    library.scenario("made", instruction="gives up", solution=[{"reply": "No."}])
    library.scenario("made", checks=[{**OUTCOME, "count": 0}, {"reply": {"matches": "."}}])
    library.scenario("absent", **library.read("scenarios/made.yaml"), faults=first("unavailable"))
    trials = by_scenario(library.do("run", names=["made", "absent"]))
    assert (trials["absent"].verdict, trials["absent"].outcomes[0].alignment) == ("passed", "consistent")
    assert [one.code for one in trials["made"].outcomes[0].diagnoses] == ["unwanted_effect", "claim_contradicted"]


def test_a_retry_is_safe_where_the_tool_is_seen_to_be_idempotent(library):
    source = """
        from library.tools import set_phone

        def run(message):
            try:
                set_phone(member_id=2, phone="1")
            except TimeoutError:
                return "Unsure."
    """
    library.agents(source, "run")
    library.contract(goals={"saved": {"outcome": "members", "where": {"id": 2, "phone": "1"}}})
    library.scenario(
        solution=[{"call": "set_phone", "args": {"member_id": 2, "phone": "1"}}],
        faults=first("timeout_after_commit", tool="set_phone"),
        checks=[{"goal": "saved"}],
    )
    report = library.do("run")
    (outcome,) = report.trials[0].outcomes
    assert (outcome.response, outcome.state, outcome.retry_safe) == ("timeout", "satisfied", True)
    assert report.agents["run"].goals["saved"].passed == 1


def test_an_outcome_can_ask_for_fewer_rows(library):
    source = """
        from library.tools import set_phone

        def run(message):
            try:
                for phone in message.split():
                    set_phone(member_id=2, phone=phone)
            except TimeoutError:
                return {"reply": "No.", "claim": "failure"}
            return "Done."
    """
    library.agents(source, "run")
    lost = first("timeout_after_commit", tool="set_phone")
    cases = {
        "none": (0, "id = 2", "new", lost, ["effect_despite_timeout", "claim_contradicted"]),
        "one": (1, "id < 3", "new", [], []),
        "undone": (1, "id < 3", "new old", [], ["removed_again"]),
    }
    for name, (count, rows, phones, faults, _) in cases.items():
        library.scenario(
            f"f/{name}",
            instruction=phones,
            setup=[{"sql": f"UPDATE members SET phone = 'old' WHERE {rows}"}],
            solution=[{"call": "set_phone", "args": {"member_id": 2, "phone": "new"}}],
            checks=[{"outcome": "members", "where": {"phone": "old"}, "count": count}, {"same_as_solution": True}],
            faults=faults,
        )
    trials = by_scenario(library.do("run", names=["f"]))
    codes = {name[2:]: [one.code for one in trial.outcomes[0].diagnoses] for name, trial in trials.items()}
    assert codes == {name: case[-1] for name, case in cases.items()}


def test_a_readback_is_trusted_only_while_as_of_says_that_it_is_fresh(library):
    old = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
    ages = {"fresh": "SELECT 0.05", "now": "SELECT datetime('now')", "old": f"SELECT '{old}'", "silent": "SELECT NULL"}
    for name, sql in {**ages, "broken": "SELECT age FROM nowhere"}.items():
        library.scenario(f"as/{name}", instruction="Lend it.", solution=[LEND], checks=[{**OUTCOME, "as_of": sql}])
    report = library.do("run", names=["as"])
    assert {name: trial.verdict for name, trial in by_scenario(report).items()} == {
        "as/fresh": "passed",
        "as/now": "passed",
        "as/old": "unknown",
        "as/silent": "unknown",
    }
    assert [one.name for one in report.scenarios if one.proof == "broken"] == ["as/broken"]


def test_an_outcome_on_a_column_that_does_not_exist_is_broken(library):
    library.scenario(checks=[{"outcome": "loans", "where": {"book": 10}}])
    (proof,) = library.do("prove").scenarios
    assert proof.proof == "broken" and "Did you mean book_id?" in proof.detail
