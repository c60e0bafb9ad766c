import re
import shutil

import pytest
from support import FIXTURES, Repo

SCHEMA = """
CREATE TABLE tags (name TEXT PRIMARY KEY);
CREATE TABLE accounts (id INTEGER PRIMARY KEY, email TEXT UNIQUE, surname TEXT, postcode TEXT, balance INTEGER);
CREATE TABLE vouchers (code TEXT PRIMARY KEY, status TEXT, expires_on DATE);
CREATE TABLE cards (id INTEGER PRIMARY KEY, pin_attempts INTEGER);
CREATE TABLE posts (id INTEGER PRIMARY KEY);
CREATE TABLE drafts (id INTEGER PRIMARY KEY);
CREATE TABLE sims (id INTEGER PRIMARY KEY, number TEXT, phone TEXT);
INSERT INTO sims VALUES (1, '8944', '0700 900');
CREATE TABLE budgets (month DATE PRIMARY KEY);
INSERT INTO budgets VALUES ('2031-01-01');
CREATE TABLE audit (note TEXT);
INSERT INTO tags VALUES ('poetry');
INSERT INTO posts VALUES (1234567890123456789);
INSERT INTO accounts VALUES (1, 'a@example.com', 'Oak', 'N1', 50), (2, 'b@example.com', 'Elm', 'S2', 50);
INSERT INTO vouchers VALUES ('GIFT-01', 'open', '2031-01-01');
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 700) INSERT INTO cards SELECT i, 0 FROM n;
"""
HEAD = """
from datetime import date
from typing import List, Literal
from library.store import sql

_known = []

def _one(table, column, value):
    for row in sql(f"SELECT * FROM {table} WHERE {column} = ?", str(value)):
        return row
    raise LookupError("not found")
"""
SOUND = """
def create_voucher(code: str):
    if sql("SELECT 1 FROM vouchers WHERE code = ?", str(code)):
        raise ValueError("taken")
    sql("INSERT INTO vouchers (code) VALUES (?)", str(code))
def set_status(code: str, status: Literal["open", "spent"]):
    _one("vouchers", "code", code)
    sql("UPDATE vouchers SET status = ? WHERE code = ?", str(status), code)
def extend(code: str, expires_on: str):
    _one("vouchers", "code", code)
    sql("UPDATE vouchers SET expires_on = ? WHERE code = ?", str(date.fromisoformat(expires_on)), code)
def set_email(account_id: int, email: str):
    _one("accounts", "id", account_id)
    assert "@" in email
    sql("UPDATE accounts SET email = ? WHERE id = ?", email, account_id)
def invite(candidate_email: str):
    assert "@probe" in candidate_email or "probe@" in candidate_email
def transfer(from_account_id: int, to_account_id: int, amount: int):
    assert _one("accounts", "id", from_account_id) != _one("accounts", "id", to_account_id)
    sql("UPDATE accounts SET balance = balance - ? WHERE id = ?", amount, from_account_id)
    sql("UPDATE accounts SET balance = balance + ? WHERE id = ?", amount, to_account_id)
def close_all(account_ids: List[int]):
    for row in [_one("accounts", "id", one) for one in account_ids]:
        sql("DELETE FROM accounts WHERE id = ?", row["id"])
def identify(surname: str, postcode: str):
    assert _one("accounts", "surname", surname)["postcode"] == postcode
def add_member(name: str):
    sql("INSERT INTO members (name) VALUES (?)", str(name))
def draft(id: int):
    assert not sql("SELECT 1 FROM drafts WHERE id = ?", id)
    sql("INSERT INTO drafts VALUES (?)", id)
def get_post(post_id: int):
    return _one("posts", "id", post_id)
def ring(phone_number: str):
    return _one("sims", "phone", phone_number)
def sign_in(email: str):
    _known.append(_one("accounts", "email", email)["id"])
def spend(code: str):
    assert _known, "sign in first"
    sql("DELETE FROM vouchers WHERE code = ?", _one("vouchers", "code", code)["code"])
def close_books(month: str, time: str):
    date.fromisoformat(f"{month}-01"), int(time.replace(":", ""))
def plan(size: str, period: str, tint: str = ""):
    assert size in ("small", "large"), "size must be one of: small, large"
    assert len(period) == 7 and period[4] == "-", "Give the period as YYYY-MM."
    assert tint in ("red", "blue"), f"Invalid tint for size {size}. Allowed tints: ['red', 'blue']"
def report(text: str):
    assert str(text).startswith("SELECT"), "only SELECT is allowed"
    return len(sql(text))
def describe(table_name: str):
    assert sql("SELECT 1 FROM sqlite_master WHERE name = ?", str(table_name))
def comments_on(draft_id):
    assert isinstance(draft_id, int)
def audited(book_id: int):
    sql("INSERT INTO audit VALUES ('asked')")
    return _one("books", "id", book_id)
"""
FAULTY = """
def never():
    return {"error": "closed"}
def impatient():
    return _known[0]
def crashes():
    return {}["key"]
def uncommitted():
    return "saved"
def sly():
    sql("DELETE FROM loans")
def careless(book_id: int):
    return sql("SELECT * FROM books WHERE id = ?", book_id)[0]
def forgiven(book_id: int):
    return careless(book_id)
def orphan(book_id: int):
    sql("INSERT INTO loans (book_id, member_id, days) VALUES (?, 1, 1)", book_id)
def pretends(book_id: int):
    sql("UPDATE books SET copies = 9 WHERE id = ?", book_id)
    return f"book {book_id} updated"
def revise(book_id: int, shelf: str = "", copies: int = 0):
    assert shelf in ("", "upper")
    if copies:
        sql("UPDATE books SET copies = ? WHERE id = ?", 70 + copies, book_id)
    return "done"
def publish(draft_id: int):
    return _one("drafts", "id", draft_id)
def dirty(book_id: int):
    return audited(book_id)
def try_pin(card_id: int):
    sql("UPDATE cards SET pin_attempts = pin_attempts + 1 WHERE id = ?", card_id)
"""
KEYS = {
    "audited": {"refusal_may_change": ["audit"]},
    "uncommitted": {"writes": True},
    "sly": {"writes": False},
    "try_pin": {"example": {"card_id": 650}},
    "absent": {},
}


def names(source):
    return re.findall(r"^def (\w+)", source, re.MULTILINE)


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    repo = Repo(shutil.copytree(FIXTURES / "library", tmp_path_factory.mktemp("probes") / "repo"))
    repo.write("db/rows.sql", (repo.path / "db/rows.sql").read_text() + SCHEMA)
    repo.write("desk.py", HEAD + SOUND + FAULTY)
    sequences = [
        {"name": "holds", "calls": [{"call": "sly"}], "state": {"loans.count": 0}},
        {"name": "wrong state", "calls": [{"call": "sly"}], "state": {"loans.count": 1}},
        {"name": "not refused", "calls": [{"call": "sly", "expect": "refused"}]},
    ]
    repo.contract(
        tools={name: {"entry": f"desk:{name}", **KEYS.get(name, {})} for name in [*names(SOUND + FAULTY), "absent"]},
        probes={"sequences": sequences, "waive": {"edge:forgiven:unknown-*": "ids come from a menu"}},
    )
    report = repo.do("provision")
    assert (report.error, report.exit_status) == ("", 3)
    return {probe.id: probe for probe in report.probes}


@pytest.mark.parametrize("tool", names(SOUND))
def test_a_sound_tool_passes_with_no_example(probes, tool):
    assert probes[f"happy:{tool}:succeeds"].status == "passed"
    assert [probe for probe in probes.values() if probe.tool == tool and probe.status == "failed"] == []


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("happy:absent:reach", "failed", "cannot be reached"),
        ("happy:never:succeeds", "failed", "refused every time"),
        ("happy:spend:requires", "warning", "works only after sign_in"),
        ("happy:impatient:requires", "failed", "crashed unless sign_in was called first"),
        ("edge:spend:unknown-code", "passed", ""),
        ("happy:crashes:succeeds", "failed", "KeyError"),
        ("happy:uncommitted:writes", "failed", "nothing was committed"),
        ("happy:sly:writes", "failed", "wrote, though"),
        ("edge:careless:unknown-book_id", "failed", "IndexError"),
        ("edge:careless:wrong-type-book_id", "warning", "wrong type"),
        ("edge:careless:missing-book_id", "passed", ""),
        ("edge:orphan:unknown-book_id", "failed", "wrote for"),
        ("edge:pretends:unknown-book_id", "failed", "as it does for a real one"),
        ("edge:revise:unknown-book_id", "failed", "as it does for a real one"),
        ("edge:dirty:unknown-book_id", "failed", "still changed the world"),
        ("edge:try_pin:unknown-card_id", "failed", "as it does for a real one"),
        ("edge:close_all:unknown-account_ids", "passed", ""),
        ("sequence:declared:holds", "passed", ""),
        ("sequence:declared:wrong state", "failed", "loans has 0 rows, not 1"),
        ("sequence:declared:not refused", "failed", "should have been refused"),
        ("sequence:transfer:twice", "warning", "a retry is unsafe"),
        ("sequence:try_pin:twice", "warning", "a retry is unsafe"),
        ("sequence:pretends:twice", "passed", ""),
    ],
)
def test_each_defect_is_named_by_its_probe(probes, name, status, words):
    assert probes[name].status == status
    assert words in probes[name].detail


def test_a_failure_gives_the_waiver_to_paste_and_a_waiver_keeps_its_reason(probes):
    assert '"edge:careless:unknown-book_id": "your reason"' in probes["edge:careless:unknown-book_id"].fix
    waived = probes["edge:forgiven:unknown-book_id"]
    assert (waived.status, waived.waiver) == ("waived", "ids come from a menu")


def test_a_tool_whose_key_is_in_an_empty_table_is_told_to_get_rows(probes):
    assert "The baseline has no row in drafts for draft_id" in probes["happy:publish:succeeds"].fix
    assert "The baseline has no row" not in probes["happy:never:succeeds"].fix


def test_a_tool_that_waits_for_another_is_given_the_step_to_paste(probes):
    assert 'requires: [{call: sign_in, args: {email: "a@example.com"}}]' in probes["happy:spend:requires"].fix
