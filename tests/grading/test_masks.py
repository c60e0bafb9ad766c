"""Each case is a solution, a right way that differs from it, and wrong ways. Each item of a way is one call."""

from contextlib import ExitStack

import pytest
from support import Repo

from orchestrator.grading.allowances import read_rules
from orchestrator.grading.play import play
from orchestrator.grading.reference import Reference
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup

SCHEMA = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, parent_id, item, number, memo, loud AS (upper(memo)));
CREATE TABLE log (id INTEGER PRIMARY KEY, about, row_id, source_order_id, body);
CREATE TABLE users (id INTEGER PRIMARY KEY, name, token, balance, deleted_at, updated_at);
CREATE TABLE carts (id TEXT PRIMARY KEY, owner);
CREATE TABLE lines (cart REFERENCES carts, item);
CREATE TABLE stock (item, count, shelf, memo);
CREATE TABLE tickets (code TEXT PRIMARY KEY, subject);
CREATE TABLE projects (tenant, code, PRIMARY KEY (tenant, code));
CREATE TABLE tasks (tenant, code, FOREIGN KEY (tenant, code) REFERENCES projects);
CREATE TABLE visits (id INTEGER PRIMARY KEY, day);
INSERT INTO users VALUES (1, 'Ann', 'old', 1000.1, NULL, NULL), (2, 'Bob', 'old', 0, NULL, NULL);
INSERT INTO carts VALUES ('old', 'Old');
INSERT INTO stock VALUES ('a', 1, 'top', NULL), ('b', 2, 'top', NULL);
INSERT INTO visits VALUES (1, 'Mon'), (2, 'Tue');
"""
TOOL = """
import os, sqlite3

def do(script, user=None):
    sqlite3.connect(os.environ["DB"]).executescript(script)
"""
TOKEN, NEW = "hex(randomblob(12))", "last_insert_rowid()"
NOW = "strftime('%Y-%m-%d %H:%M:%f')"
RENAME, RENEW = "UPDATE users SET name = 'X' WHERE id = 1", f"UPDATE users SET token = {TOKEN} WHERE id = 1"
CANCEL, BOOK = "DELETE FROM visits WHERE day = 'Tue'", "INSERT INTO visits (day) VALUES ('Fri')"
NUMBER = f"UPDATE orders SET number = printf('INV-%04d', id) WHERE id = {NEW}"
REMOVE = f"UPDATE users SET deleted_at = {NOW} WHERE id = {{}}"
COUNT = "UPDATE stock SET count = 5 WHERE item = 'a'"


def order(item, then=""):
    return f"INSERT INTO orders (item) VALUES ('{item}'); {then}"


def log(*bodies):
    return [f"INSERT INTO log (body) VALUES ({body})" for body in bodies]


def event(amount=5, days=30):
    until = f"strftime('%Y-%m-%d %H:%M:%f', 'now', '{days} days')"
    return log(f"json_object('id', {TOKEN}, 'at', {NOW}, 'until', {until}, 'data', json_array({amount}))")


def cart(owner, *items):
    lines = (f"INSERT INTO lines SELECT id, '{item}' FROM carts ORDER BY rowid DESC LIMIT 1" for item in items)
    return "; ".join([f"INSERT INTO carts VALUES ({TOKEN}, '{owner}')", *lines])


def add(owner):
    return f"INSERT INTO lines SELECT id, 'x' FROM carts WHERE owner = '{owner}'"


def ticket(subject):
    return f"INSERT INTO tickets SELECT 'T-' || (count(*) + 7), '{subject}' FROM tickets"


def charge(amount):
    return f"UPDATE users SET balance = balance - {amount} WHERE id = 1"


def case(solution, right, *wrong, **keys):
    return [solution, right, *wrong], keys


def either_order(first, second, *wrong):
    return case([first, second], [second, first], *wrong)


def linked(then):
    return either_order(order("a", then), order("b"), [order("b", then), order("a")])


CASES = {
    "the rest of a document with a time": case(event(), event(), event(amount=6), event(days=60)),
    "the rest of a text with a time": case(
        *(log(f"'[' || {NOW} || '] ' || {TOKEN} || ' paid {amount}'") for amount in (5, 5, 6))
    ),
    "a key in a text with a time": either_order(order("a", *log(f"{NOW} || ' order #' || {NEW}")), order("b")),
    "other dates beside today": case(*(log("date()", f"date('now', '{days} days')") for days in (30, 30, 7))),
    "true in JSON": case(log("""'{"a": true, "b": 2}'"""), log("""'{"b":2,"a":true}'"""), log("""'{"a":1,"b":2}'""")),
    "a random value that is not set": either_order(RENAME, RENEW, [RENAME], [RENAME, RENEW.replace(TOKEN, "NULL")]),
    "a reference by a longer name": linked(f"INSERT INTO log (source_order_id) VALUES ({NEW})"),
    "a reference beside a table's name": linked(f"INSERT INTO log (about, row_id) VALUES ('orders', {NEW})"),
    "a reference in JSON": linked(*log(f"json_object('order_id', {NEW})")),
    "a reference to a parent": linked(f"INSERT INTO orders (parent_id) VALUES ({NEW})"),
    "a compound reference": either_order(
        "INSERT INTO projects VALUES (1, 'a'); INSERT INTO tasks VALUES (1, 'a')",
        "INSERT INTO projects VALUES (1, 'b')",
    ),
    "a reference to a row of the set-up": case(
        *([add(owner)] for owner in ("A", "A", "B", "Old")), setup=[{"sql": cart("A")}, {"sql": cart("B")}]
    ),
    "rows alike but for their children": either_order(
        cart("A", "a", "b"), cart("A", "c", "d"), [cart("A", "a", "c"), cart("A", "b", "d")]
    ),
    "keys that a tool counts": either_order(ticket("a"), ticket("b"), [ticket("a"), ticket("c")]),
    "a key that equals an argument by chance": case(
        [order("a")], [order("b"), order("a"), "DELETE FROM orders WHERE item = 'b'"]
    ),
    "a key that is used again": either_order(CANCEL, BOOK, [CANCEL.replace("Tue", "Mon"), BOOK]),
    "what is left of a float": either_order(charge(999.9), charge(0.15), [charge(1000.04)]),
    "a float that is put back": case([BOOK], [BOOK, charge(3333.3), charge(-3333.3)], [BOOK, charge(0.01)]),
    "a number made of the key": either_order(order("a", NUMBER), order("b"), [order("a"), order("b")]),
    "the stamp of an edit that is allowed": case(
        [REMOVE.format(1)],
        [REMOVE.format(1), f"UPDATE users SET name = 'X', updated_at = {NOW} WHERE id = 2"],
        [REMOVE.format(1), REMOVE.format(2), "UPDATE users SET name = 'X' WHERE id = 2"],
        may_change=["users.name"],
    ),
    "a column computed from an ignored one": case([order("a")], [order("a", "UPDATE orders SET memo = 'hi'")]),
    "free columns of a table with no key": case(
        [COUNT],
        [COUNT, "UPDATE stock SET memo = 'hi', shelf = 'low' WHERE item = 'b'"],
        [COUNT, "UPDATE stock SET count = 0 WHERE item = 'b'"],
        may_change=["stock.shelf"],
    ),
}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("masks"))
    repo.write("tool.py", TOOL)
    repo.agents("def run(message): ...", "run")
    world = {"kind": "sqlite", "build": [{"sql": SCHEMA}], "env": {"DB": "${path}"}}
    repo.contract(worlds={"db": {**world, "ignore": ["orders.memo", "stock.memo"]}}, tools={"do": "tool:do"})
    for name, (ways, keys) in CASES.items():
        # A user's id that equals a new row's key did not choose that key.
        first, *others = ([{"call": "do", "args": {"script": script, "user": 1}} for script in way] for way in ways)
        repo.scenario(name, instruction="-", solution=first, alternatives=others, **keys)
    workspace = Workspace(repo.path, None)
    with ExitStack() as stack:
        yield workspace.open(stack, ReporterGroup()), {one.name: one for one in workspace.scenarios((), ())}


def played(bench, name):
    testbed, scenario = bench[0], bench[1][name]
    runs = []
    for steps in scenario.solutions:
        with play(testbed, scenario, steps) as (lease, run):
            runs.append(run)
        assert not run.problem
    reference = Reference(testbed, scenario, scenario.solutions[0], runs[0])
    reference.rerun()
    return reference, runs[1:], read_rules(scenario, lease.scope, run.shape)


@pytest.mark.parametrize("name", CASES)
def test_a_right_way_equals_the_solution_and_no_wrong_one_does(bench, name):
    reference, (right, *wrong), rules = played(bench, name)
    assert reference.compare(right, rules).describe() == ""
    assert all(reference.compare(run, rules).differences for run in wrong)


def test_a_regrade_keeps_what_was_found_of_references_to_the_set_up(library, canaries_only):
    setup = [{"sql": "CREATE TABLE carts (id TEXT PRIMARY KEY, owner); CREATE TABLE lines (cart_id, item)"}]
    setup += [{"sql": cart("A")}, {"sql": cart("B")}]
    agents = "".join(f"def {one}(message): sql({add(one)!r})\n" for one in "AB")
    library.agents(f"from library.store import sql\n{agents}", "A", "B")
    library.scenario(setup=setup, solution=[{"sql": add("A")}], checks=None)
    assert [trial.verdict for trial in library.do("run", agents=["A", "B"]).trials] == ["passed", "failed"]
    assert [trial.verdict for trial in library.do("regrade", run="last").trials] == ["passed", "failed"]
