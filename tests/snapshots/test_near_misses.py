"""Bugs that could hide behind a name, and results that are hard to write down."""

import base64
import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from snapshot_support import FILE, prove
from support import Repo

from orchestrator.contract import clock
from orchestrator.grading.snapshots.aligning import align
from orchestrator.grading.snapshots.files import Snapshot, read_snapshot, snapshot_text
from orchestrator.grading.snapshots.matching import departures
from orchestrator.grading.snapshots.naming import Namer
from orchestrator.grading.snapshots.observing import Observation
from orchestrator.grading.snapshots.shortening import shortened
from orchestrator.project import snapshot_plays

NOW = datetime(2030, 1, 15, 12, tzinfo=UTC)
SECRET = base64.b64encode(b'{"k": "made-up-secret-0123456789"}').decode()
SCHEMA = """
CREATE TABLE orders (id TEXT PRIMARY KEY DEFAULT (lower(hex(randomblob(16)))), number, status DEFAULT 'paid');
CREATE TABLE parcels (order_id, label);
CREATE TABLE coupons (code, cents);
INSERT INTO orders (number) VALUES (501), (502);
"""
TOOLS = """
import os, random, sqlite3, string

def refund(number):
    with sqlite3.connect(os.environ["DB"]) as db:
        db.execute("UPDATE orders SET status = 'refunded' WHERE number = ?", (number,))

def ship(number):
    with sqlite3.connect(os.environ["DB"]) as db:
        db.execute("INSERT INTO parcels SELECT id, ? FROM orders WHERE ? = number", (b"\\xff" * 20, number))

def coupons():
    rows = [("".join(random.choices(string.ascii_uppercase, k=6)), cents) for cents in (100, 200, 300, 400)]
    with sqlite3.connect(os.environ["DB"]) as db:
        db.executemany("INSERT INTO coupons VALUES (?, ?)", rows)

def stock():
    counts = {"SKU-10000001": 1, "SKU-10000002": 2}
    return {"counts": counts, "login": os.environ["SHOP_SECRET"], "tree": "[" * 600 + "]" * 600}
"""


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("near"))
    repo.write("tools.py", TOOLS)
    repo.write("seed.py", "import tools\n\ndef nothing(world):\n    pass\n")
    repo.write(".env", f"SHOP_SECRET={SECRET}\n")
    world = {"kind": "sqlite", "build": [{"sql": SCHEMA}], "env": {"DB": "${path}"}}
    tools = {name: f"tools:{name}" for name in ("refund", "coupons", "stock", "ship")}
    repo.contract(runtime={"env_file": ".env"}, worlds={"db": world}, tools=tools)
    solution = [{"call": "refund", "args": {"number": 501}}, {"call": "coupons"}, {"call": "stock"}]
    solution.append({"call": "ship", "args": {"number": 502}})
    repo.scenario("day", instruction="Go.", setup=[{"python": "../seed.py:nothing"}], solution=solution)
    proof = prove(repo, update=True)
    assert proof.snapshot == "written", proof.detail
    return repo


def test_a_secret_that_is_json_in_base64_is_hidden_before_it_is_opened(pinned):
    assert pinned.read(FILE)["solution"][2]["result"]["login"] == "<SHOP_SECRET>"


def test_a_reference_to_a_random_key_says_which_row_it_means(pinned):
    (row,) = pinned.read(FILE)["solution"][3]["changes"]["parcels"]["inserted"]
    assert row["order_id"].startswith("<baseline id")
    assert (row["<order_id is>"], row["label"]) == ({"number": 502, "status": "paid"}, "\\x" + "ff" * 20)


def test_a_short_random_code_does_not_make_the_rest_of_its_row_look_random(pinned):
    rows = pinned.read(FILE)["solution"][1]["changes"]["coupons"]["inserted"]
    assert rows == [{"code": "<random>", "cents": cents} for cents in (100, 200, 300, 400)]


def test_the_wrong_row_is_caught_behind_a_random_key_though_the_setup_imports_the_tools(pinned, tmp_path, monkeypatch):
    monkeypatch.delenv("CI")
    monkeypatch.setattr(snapshot_plays, "_PLAYS_TO_FIND_A_CHANGE", 2)
    repo = Repo(shutil.copytree(pinned.path, tmp_path / "repo", ignore=shutil.ignore_patterns(".orch")))
    repo.edit("tools.py", "number = ?", "number != ?")
    repo.edit("tools.py", '"SKU-10000001": 1, "SKU-10000002": 2', '"SKU-10000002": 2, "SKU-10000001": 1')
    proof = prove(repo)
    assert [change.tool for change in proof.tool_changes] == ["refund", "ship"], proof.detail  # which ships that order
    assert "number was 501, and is now 502" in proof.detail


class _TenMinutesLater(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) + timedelta(minutes=10)


def test_a_shorter_expiry_is_not_put_down_to_the_age_of_the_baseline(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot_plays, "_PLAYS_TO_FIND_A_CHANGE", 2)
    repo = Repo(tmp_path)
    repo.write("tools.py", "import time\n\ndef hold():\n    return {'until': int(time.time()) + 1800}\n")
    world = {"kind": "sqlite", "build": [{"sql": "CREATE TABLE holds (id)"}]}
    repo.contract(worlds={"db": world}, tools={"hold": "tools:hold"})
    repo.scenario("day", instruction="Go.", solution=[{"call": "hold"}], checks=[{"called": "hold"}])
    assert prove(repo, update=True).snapshot == "written"
    repo.edit("tools.py", "1800", "1740")
    monkeypatch.setattr(clock, "datetime", _TenMinutesLater)
    assert '"<now+29m as seconds>"' in prove(repo).detail


def seen(result):
    return Observation([[shortened({"call": "tool", "status": "ok", "result": result})]], NOW)


def named(*results):
    plays = [[{"result": result}] for result in results]
    align(plays)
    first, *others = (steps[0]["result"] for steps in plays)
    return seen(Namer((0, 0)).named_step(first, others, (), None))


def listing(names, draw):
    return {"rows": [{"id": f"drawn{draw}{name * 8}", "name": name} for name in names]}


@pytest.mark.parametrize(
    ("pinned", "later", "holds"),
    [
        (["abc", "cab"], ["bca", "bca"], True),
        (["abc", "cab"], ["bca", "cba"], True),
        (["abc", "cab"], ["bcz", "zbc"], False),
        (["abc", "abc"], ["cba", "cba"], False),
        (["ba", "ba"], ["ab", "ba"], True),
        (["abcdefg", "abcdefg"], ["gabcdef", "bcdefga"], False),
    ],
)
def test_a_list_whose_order_is_chance_still_has_its_items_pinned(pinned, later, holds):
    before, after = (
        named(*(listing(names, draw) for draw, names in enumerate(plays, first)))
        for plays, first in ((pinned, 1), (later, 3))
    )
    assert (not departures(before, after)) == holds


def deep(leaf):
    return json.loads('{"a": [' * 40 + json.dumps(leaf) + "]}" * 40)


def wide(leaf):
    return {f"a{a}": {f"b{b}": {f"c{c}": leaf for c in range(10)} for b in range(20)} for a in range(20)}


def with_a_long_key(leaf):
    return {"k" * 3000: leaf, "two\nlines": leaf}


@pytest.mark.parametrize("result", [deep, wide, with_a_long_key])
def test_an_unwieldy_result_is_pinned_in_a_short_file_that_opens(tmp_path, result):
    text = snapshot_text(Snapshot("abc", NOW, seen(result(1))))
    assert len(text) < 20_000
    (tmp_path / "it.yaml").write_text(text, "utf-8")
    pinned = read_snapshot(tmp_path / "it.yaml").observation
    assert not departures(pinned, seen(result(1)))
    assert departures(pinned, seen(result(2)))


@pytest.mark.parametrize(("total", "holds"), [(5, True), (6, False)])
def test_a_text_with_many_random_parts_is_matched_without_trying_every_split(total, holds):
    pinned, drawn = "<random>, " * 60 + "total 5", "ab, " * 60 + f"total {total}"
    assert (not departures(seen(pinned), seen(drawn))) == holds
    assert (not departures(seen(drawn), seen(pinned))) == holds
