"""Rows that differ in keys, times and SQL's own chance. Each item of a way is one call of a tool that runs SQL."""

import pytest
from support import Repo
from ways import Case, call, each_way, run_ways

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
    # A user's id that equals a new row's key did not choose that key.
    right, *wrong = ("; ".join(f"do({script!r}, 1)" for script in way) for way in (right, *wrong))
    return Case([call("do", script=script, user=1) for script in solution], [right], wrong, keys=keys)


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
        [order("a")], [order("b"), order("a"), "DELETE FROM orders WHERE item = 'b'"], may_change=["orders"]
    ),
    "a key that is used again": either_order(CANCEL, BOOK, [CANCEL.replace("Tue", "Mon"), BOOK]),
    "what is left of a float": either_order(charge(999.9), charge(0.15), [charge(1000.04)]),
    "a float that is put back": case([BOOK], [BOOK, f"{charge(3333.3)}; {charge(-3333.3)}"], [BOOK, charge(0.01)]),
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
def trials(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("comparison"))
    repo.write("tools.py", TOOL)
    world = {"kind": "sqlite", "build": [{"sql": SCHEMA}], "env": {"DB": "${path}"}}
    repo.contract(worlds={"db": {**world, "ignore": ["orders.memo", "stock.memo"]}}, tools={"do": "tools:do"})
    return run_ways(repo, CASES, regraded=CASES)


@each_way(CASES)
def test_a_right_way_passes_and_no_wrong_one_does_also_in_a_regrade(trials, name, number):
    trial, regraded = (found[name, number] for found in trials)
    assert trial.verdict == CASES[name].ways[number][1], trial.reason
    assert regraded.verdict == trial.verdict, regraded.reason
