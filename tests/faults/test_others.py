import sys
import time
from types import SimpleNamespace

import pytest
from clock_support import skipping_clock
from fault_support import BY_THE_DESK, LOAN, OUTCOME, first
from hypothesis import given
from hypothesis import strategies as st
from pg_support import on_postgres

from orchestrator.lease.history import History
from orchestrator.lease.processes import GLANCE
from orchestrator.plugin import diff_rows

pytestmark = pytest.mark.usefixtures("canaries_only")

LEND = {"call": "lend_book", "args": LOAN}
ONE_LOAN = {"query": "SELECT count(*) FROM loans WHERE book_id = 10", "equals": 1}
AGENT = """
    import threading, time
    from library import tools

    def run(message):
        if message == "in parallel":
            threading.Thread(target=tools.set_phone, args=(1, "555-0101")).start()
            time.sleep(0.1)
        if message == "phone":
            tools.find_book(10)
            return tools.set_phone(2, "1")
        if message == "again":
            tools.lend_book(10, 1, 7)
        try:
            tools.lend_book(10, 1, 7)
        except TimeoutError:
            return "Unsure."
        return "Done."
"""


def test_another_actors_changes_are_neither_credited_nor_blamed(library):
    library.agents(AGENT, "run")
    phone = [{"call": "set_phone", "args": {"member_id": 2, "phone": "1"}}]
    rename = {"after": "find_book", "sql": "UPDATE members SET name = 'Renamed' WHERE id = 2"}
    by_tool = {"after": "lend_book", "call": "lend_book", "args": {"book_id": 12, "member_id": 2}}
    undo = {"after": "lend_book", "sql": "DELETE FROM loans WHERE book_id = 10"}
    lost = first("timeout")
    cases = {
        "beside": ("passed", {"others": [BY_THE_DESK]}),
        "instead": ("failed", {"others": [BY_THE_DESK], "faults": lost}),
        "counted beside": ("passed", {"others": [BY_THE_DESK], "checks": [ONE_LOAN]}),
        "counted instead": ("failed", {"others": [BY_THE_DESK], "checks": [ONE_LOAN], "faults": lost}),
        "by a tool": ("passed", {"others": [by_tool], "checks": [{"state": {"loans.count": 2}}]}),
        "same row": ("passed", {"instruction": "phone", "solution": phone, "others": [rename]}),
        "spoilt": ("unknown", {"others": [BY_THE_DESK], "checks": [OUTCOME]}),
        "made good": ("passed", {"instruction": "again", "others": [undo], "checks": [OUTCOME]}),
        "wrong step": ("error", {"others": [{"after": "lend_book", "sql": "DELETE FROM nowhere"}]}),
    }
    for name, (_, keys) in cases.items():
        library.scenario(f"o/{name}", **{"instruction": "Lend it.", "solution": [LEND], **keys})
    trials = {trial.scenario[2:]: trial for trial in library.do("run", names=["o"]).trials}
    assert {name: trial.verdict for name, trial in trials.items()} == {name: one[0] for name, one in cases.items()}
    assert [call.args["book_id"] for call in trials["by a tool"].calls] == [10]
    assert [change.after["book_id"] for change in trials["by a tool"].others] == [12]
    assert [change.columns for change in trials["same row"].changes] == [["phone"]]
    assert "wrong step.yaml" in trials["wrong step"].reason


def test_where_two_actors_overlap_the_origin_is_unknown(library):
    library.agents(AGENT, "run")
    slow = {"tool": "set_phone", "kind": "slow", "delay": "30s"}
    library.scenario(
        instruction="in parallel", checks=[OUTCOME], others=[BY_THE_DESK], faults=[slow, *first("timeout")]
    )
    (trial,) = library.do("run").trials
    assert (trial.verdict, trial.outcomes[0].state, trial.outcomes[0].origin) == ("unknown", "satisfied", "unknown")


def test_the_time_that_another_actor_takes_is_not_the_agents_nor_that_of_a_call_beside(library, monkeypatch):
    skip = skipping_clock(monkeypatch)

    def take_long(world):
        skip(100)
        time.sleep(2 * GLANCE)  # orch gets to look at its limits meanwhile; a late look cannot fail the test

    monkeypatch.setitem(sys.modules, "other_actor", SimpleNamespace(take_long=take_long))
    library.write("scenarios/other.py", "from other_actor import take_long")
    source = """
        import threading
        from library import tools

        begun, found = threading.Event(), threading.Event()

        def wait():
            begun.set()
            found.wait()

        def run(message):
            threading.Thread(target=wait).start()
            begun.wait()
            tools.find_book(10)
            found.set()
    """
    library.agents(source, "run")
    library.contract(tools={"find_book": "library.tools:find_book", "wait": "trying:wait"})
    library.scenario(
        solution=[{"call": "find_book", "args": {"book_id": 10}}],
        checks=[{"called": "find_book"}],
        others=[{"after": "find_book", "python": "other.py:take_long"}],
        limits={"time": "60s", "tool_time": "60s", "build_time": "10m"},
    )
    (trial,) = library.trials()
    assert trial.verdict == "passed", trial.reason


def test_a_step_that_never_ends_is_an_error(library):
    on_postgres(library)
    source = """
        import os, psycopg
        from library import tools

        def run(message):
            with psycopg.connect(os.environ["LIBRARY_DB"]) as connection:
                connection.execute("SELECT 1 FROM members WHERE id = 2 FOR UPDATE")
                tools.lend_book(10, 1, 7)
    """
    library.agents(source, "run")
    others = [{"after": "lend_book", "sql": "DELETE FROM members WHERE id = 2"}]
    library.scenario(others=others, limits={"time": "10s", "build_time": "300ms"})
    (trial,) = library.trials()
    assert trial.verdict == "error" and "limits.build_time" in trial.reason


def test_another_actor_reaches_the_agents_memory_only_through_the_handle(repo):
    repo.write("memory.py", "DATA = {'pays': [{'n': 0}]}\ndef pay(): DATA['pays'].append({'n': 1})\n")
    repo.write("scenarios/steps.py", "def put(w): w.put('pays', {'n': 1})\ndef call(w): w.call('pay')\n")
    repo.contract(worlds={"w": {"kind": "in_process", "entry": "memory:DATA"}}, tools={"pay": "memory:pay"})
    repo.agents("import memory\ndef run(message):\n    memory.pay()\n    return str(len(memory.DATA['pays']))", "run")
    for name in ("call", "put"):
        others = [{"after": "pay", "python": f"steps.py:{name}"}]
        repo.scenario(name, instruction="Pay.", solution=[{"call": "pay"}], others=others)
    called, put = repo.trials()
    assert called.verdict == "error" and "the agent's memory" in called.reason
    assert (put.verdict, put.reply) == ("passed", "3")


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.none() | st.integers(0, 2)), max_size=12))
def test_the_agents_part_is_what_it_would_have_done_alone(steps):
    """Rows 0 and 1 are shared, a column each. Of the rest, the agent has the even ones."""
    start = {key: {"id": key, "agent": 0, "other": 0} for key in range(4)}
    both, alone, history = dict(start), dict(start), History([])
    for by_agent, key, value in steps:
        if key > 1 and key % 2 == by_agent:
            continue
        for rows in (both, alone) if by_agent else (both,):
            if value is None and key > 1:
                rows.pop(key, None)
            else:
                rows[key] = {
                    **rows.get(key, {"id": key, "agent": 0, "other": 0}),
                    "agent" if by_agent else "other": value,
                }
        history.note(diff_rows("t", ["id"], start.values(), both.values()), agent=by_agent, other=not by_agent, calls=0)

    def content(changes):
        return sorted((one.op, one.key["id"], one.row.get("agent"), one.row.get("other")) for one in changes)

    wanted = content(diff_rows("t", ["id"], start.values(), alone.values()))
    assert content(history.agents_changes()) == content(history.without_others()) == wanted
