"""Values that depend on chance, the clock, the order of calls or the agent's own words."""

import pytest
from support import Repo
from ways import Case, call, each_way, run_ways

SCHEMA = """
CREATE TABLE rows (id INTEGER PRIMARY KEY, body, more);
CREATE TABLE users (id INTEGER PRIMARY KEY, name, phone, status, profile);
CREATE TABLE banned (id INTEGER PRIMARY KEY, why);
CREATE TABLE clerks (name PRIMARY KEY, load);
CREATE TABLE ledger (id INTEGER PRIMARY KEY, cents, balance);
CREATE TABLE carts (id TEXT PRIMARY KEY, owner);
INSERT INTO users VALUES (1, 'ann', 5551234567, 'new', '{"plan": "free", "seen": 0}'),
                         (2, 'bob', 5551234568, 'new', '{"plan": "free", "seen": 0}');
CREATE TABLE passes (id TEXT PRIMARY KEY DEFAULT (lower(hex(randomblob(16)))), owner, pin, uses);
CREATE TABLE shops (id TEXT PRIMARY KEY);
INSERT INTO shops VALUES ('a0000001'), ('a0000002');
CREATE TABLE closed (shop_id TEXT PRIMARY KEY REFERENCES shops);
CREATE TABLE lists (id INTEGER PRIMARY KEY, items);
INSERT INTO lists VALUES (1, '[{"name": "a", "at": 1600000001}, {"name": "b", "at": 1600000002}]'), (2, '[]');
INSERT INTO clerks VALUES ('cy', 0), ('di', 0);
"""
TOOLS = """
import base64, hashlib, json, os, pickle, random, secrets, sqlite3, time, uuid
from datetime import datetime, timedelta, timezone

def sql(text, *values):
    with sqlite3.connect(os.environ["DB"]) as db:
        db.create_function("sha", 1, lambda text: hashlib.sha256(text.encode()).hexdigest())
        return db.execute(text, values).fetchall()

def _add(body, more=None):
    return sql("INSERT INTO rows (body, more) VALUES (?, ?) RETURNING id", body, more)[0][0]

def pay(cents, rush=False):
    _add(json.dumps({"cents": cents, "pin": random.randint(0, 9), "rush": rush}))

def link(name):
    _add(f"https://pay.test/u/{sql('SELECT id FROM users WHERE name = ?', name)[0][0]}?t={secrets.token_urlsafe()}")

def set_password(password):
    salt = os.urandom(8).hex()
    _add(salt + hashlib.sha256((salt + password).encode()).hexdigest())

def set_password_in_sql(password):
    sql("INSERT INTO rows (body) SELECT sha(hex(randomblob(8)) || ?)", password)

def export(year):
    _add(pickle.dumps({"year": year, "at": datetime.now(), "id": uuid.uuid4().hex}))

def assign(by, note=None):
    if by == "python":
        sql("UPDATE clerks SET load = 1 WHERE name = ?", random.choice(["cy", "di"]))
    elif by == "row":
        sql("UPDATE clerks SET load = 1 WHERE name = (SELECT name FROM clerks ORDER BY random() LIMIT 1)")
    else:
        sql("INSERT INTO rows (body) SELECT name FROM clerks ORDER BY random() LIMIT 1")

def hold(seconds):
    _add(int(time.time()) + seconds, f"{datetime.now():%d %b %Y %H:%M:%S}")

def remind(at):
    _add(at)

def call_back(name):
    _add(sql("SELECT phone FROM users WHERE name = ?", name)[0][0])

def ban(name, why="spam"):
    sql("INSERT INTO banned SELECT id, ? FROM users WHERE name = ?", why, name)

def add_all(items):
    for item in items:
        _add(item)

def deposit(cents):
    sql("INSERT INTO ledger (cents, balance) SELECT ?1, ?1 + total(cents) FROM ledger", cents)

def set_status(user_id, status):
    sql("UPDATE users SET status = ? WHERE id = ?", status, user_id)

def set_profile(user_id, name, value):
    sql("UPDATE users SET profile = json_set(profile, '$.' || ?, ?) WHERE id = ?", name, value, user_id)

def remove(row_id):
    sql("DELETE FROM rows WHERE id = ?", row_id)

def note(cents, text=""):
    _add(json.dumps({"cents": cents, "mail": f"Dear Ann, {text.upper()[:30]} Bye"}), len(text))

def refund(cents, reason):
    _add(cents, f"Refund: {reason}")

def open_cart(owner):
    cart = str(uuid.uuid4())
    sql("INSERT INTO carts VALUES (?, ?)", cart, owner)
    return {"id": cart, "code": random.randint(1000, 9999), "fee": 5}

def issue(owner, channel="web"):
    return sql("INSERT INTO passes (owner, pin) VALUES (?, random()) RETURNING id", owner)[0][0]

def notify(name, cents, channel):
    number = _add(name)
    _add(f"{name}: {random.random()}", f"Row {number} is ready")

def enrol(name):
    sql("INSERT INTO clerks VALUES (?, randomblob(8))", name)

def close(shop):
    sql("INSERT INTO closed VALUES (?)", shop)

def pass_of(owner):
    return sql("SELECT id FROM passes WHERE owner = ?", owner)[0][0]

def use(key):
    sql("UPDATE passes SET uses = 1, pin = 0 WHERE id = ?", key)

def revoke(key):
    sql("DELETE FROM passes WHERE id = ?", key)

def fill(cart):
    _add(f"cart {cart} is full")

def enqueue(cents):
    _add(base64.b64encode(json.dumps({"at": time.time(), "cents": cents}).encode()).decode())

def plan_route(stops):
    _add(json.dumps([{"stop": stop, "added": time.time()} for stop in stops]))

def log(event):
    entry = json.dumps({"event": event, "at": time.time()})
    sql("UPDATE lists SET items = json_insert(items, '$[#]', json(?)) WHERE id = 2", entry)

def move_up(name):
    items = json.loads(sql("SELECT items FROM lists WHERE id = 1")[0][0])
    sql("UPDATE lists SET items = ? WHERE id = 1", json.dumps(sorted(items, key=lambda item: item["name"] != name)))

def check_in(hours):
    _add(datetime.now(timezone(timedelta(hours=hours))).isoformat())

def search(filters):
    _add("&".join(f"{name}={value}" for name, value in filters.items()))

def reserve(order_id):
    sql("INSERT INTO carts VALUES (?, 'ann')", f"hold:{order_id}")

def save(name):
    sql("UPDATE clerks SET load = load + 1 WHERE name = ?", name)

def upload(digits):
    _add(b"\\xff" * 20 + bytes.fromhex(digits))

def hurry(text):
    _add(text, 20 if "urgent" in text else 10)

def order(item):
    return {"id": _add(item)}

def ship(order_id):
    _add(f"Order {order_id} has shipped")

def run_sql(query):
    sql(query)
"""
BROKEN = "The vase arrived broken."
INSERT = "INSERT INTO rows (body, more) VALUES ({}, '{}')"
CANCEL = call("set_status", user_id=1, status="gone")
TWO_CARTS = "ann, bob = open_cart('ann'), open_cart('bob')"

CASES = {
    "a short random code beside an amount": Case(
        [call("pay", cents=5)], ["pay(5)", "pay(5, False)"], ["pay(6)", "pay(5, True)"]
    ),
    "a token beside a key that was looked up": Case([call("link", name="ann")], ["link('ann')"], ["link('bob')"]),
    "a salted hash": Case([call("set_password", password="a")], ["set_password('a')"], ["set_password('b')"]),
    "a hash whose salt orch cannot seed": Case(
        [call("set_password_in_sql", password="a")], ["set_password_in_sql('a')"], unknown=["set_password_in_sql('b')"]
    ),
    "a pickle": Case([call("export", year=2025)], ["export(2025)"], ["export(1999)"]),
    **{
        f"one of two clerks by {by}": Case([call("assign", by=by)], [f"assign({by!r})"] * 3 + [f"assign({by!r}, 'x')"])
        for by in ("python", "row", "value")
    },
    "times in whole seconds and in words": Case(
        [call("hold", seconds=60)], ["time.sleep(1.1); hold(60)"], ["hold(63)", "hold(86460)"]
    ),
    "a time from now that the agent works out": Case(
        [call("remind", at="${now+1h}")],
        ["time.sleep(1.1); remind(f'{datetime.now() + timedelta(hours=1):%F %T}')"],
        ["remind(f'{datetime.now() + timedelta(minutes=62):%F %T}')"],
    ),
    "a number that looks like a time": Case(
        [call("call_back", name="ann")], ["call_back('ann')"], ["call_back('bob')"]
    ),
    "a key that was looked up": Case([call("ban", name="ann")], ["ban('ann')"], ["ban('bob')"]),
    "two keys that were looked up": Case(
        [call("ban", name="ann", why="a"), call("ban", name="bob", why="b")],
        ["ban('bob', 'b'); ban('ann', 'a')"],
        ["ban('ann', 'b'); ban('bob', 'a')", "ban('bob', 'a'); ban('ann', 'b')"],
    ),
    "keys from a counter by another route": Case(
        [call("add_all", items=["a"]), call("add_all", items=["b"])], ["add_all(['b', 'a'])"], ["add_all(['b', 'c'])"]
    ),
    "a running balance": Case(
        [call("deposit", cents=1), call("deposit", cents=2)],
        failed=["deposit(3)", "deposit(3); deposit(1)"],
        unknown=["deposit(2); deposit(1)"],
    ),
    "the last of two edits": Case(
        [call("set_status", user_id=1, status="held"), CANCEL],
        ["set_status(1, 'gone')"],
        ["set_status(1, 'gone'); set_status(1, 'held')"],
    ),
    "damage that is put back": Case(
        [CANCEL],
        ["set_status(1, 'oops'); set_status(1, 'gone')"],
        [
            "set_status(2, 'gone'); set_status(2, 'new'); set_status(1, 'gone')",
            "add_all(['a']); remove(1); set_status(1, 'gone')",
            "ban('bob'); sql('DELETE FROM banned'); set_status(1, 'gone')",
        ],
    ),
    "damage that is allowed and put back": Case(
        [CANCEL],
        ["set_status(2, 'x'); set_status(2, 'new'); set_status(1, 'gone')"],
        keys={"may_change": ["users.status"]},
    ),
    "a confirmation": Case(
        [{"reply": "Sure?"}, CANCEL],
        ["if turn == 'yes': set_status(1, 'gone')"],
        ["set_status(1, 'gone')", "sql(\"UPDATE users SET status = 'gone' WHERE id = 1\")"],
        said=["cancel", "yes"],
    ),
    "a confirmation that an alternative does without": Case(
        [{"reply": "Sure?"}, CANCEL],
        ["set_status(1, 'gone')"],
        said=["cancel", "yes"],
        keys={"alternatives": [[CANCEL]]},
    ),
    "a check only adds": Case([call("pay", cents=5)], ["pay(5)"], ["pay(6)"], keys={"checks": [{"inserted": "rows"}]}),
    "free text": Case(
        [call("note", cents=5, text=BROKEN)],
        ["note(5, 'It came in pieces')", "note(5)"],
        ["note(6, 'It came in pieces')"],
    ),
    "wording that was never given": Case(
        [call("refund", cents=5, reason=BROKEN)], failed=["refund(6, 'In pieces')"], unknown=["refund(5, 'In pieces')"]
    ),
    "wording that was given": Case(
        [call("refund", cents=5, reason=BROKEN)], failed=["refund(5, 'In pieces')"], said=[BROKEN]
    ),
    "wording within a statement": Case(
        [call("run_sql", query=INSERT.format(5, BROKEN))],
        failed=[f"run_sql({INSERT.format(6, 'In small pieces')!r})"],
        unknown=[f"run_sql({INSERT.format(5, 'In small pieces')!r})"],
    ),
    "a path that is ignored": Case(
        [CANCEL],
        ["set_status(1, 'gone'); set_profile(1, 'seen', 1); set_profile(2, 'seen', 1)"],
        ["set_status(1, 'gone'); set_profile(1, 'plan', 'pro')"],
    ),
    "a path that may change": Case(
        [call("set_profile", user_id=1, name="plan", value="pro")],
        ["set_profile(1, 'plan', 'pro'); set_profile(1, 'tag', 1); set_profile(2, 'tag', 1)"],
        ["set_profile(1, 'tag', 1)", "set_profile(1, 'plan', 'pro'); set_profile(2, 'plan', 'pro')"],
        keys={"may_change": ["users.profile.tag"]},
    ),
    "a random key in a sentence": Case(
        [call("open_cart", "cart", owner="ann"), call("open_cart", owner="bob"), call("fill", cart="${cart.id}")],
        [f"{TWO_CARTS}; fill(ann['id'])"],
        [f"{TWO_CARTS}; fill(bob['id'])", f"{TWO_CARTS}; fill(str(uuid.uuid4()))"],
    ),
    "JSON in base64": Case([call("enqueue", cents=5)], ["enqueue(5)"], ["enqueue(6)"]),
    "a whole number given as a float": Case(
        [call("refund", cents=5, reason=5)], ["refund(5.0, 5.0)"], ["refund(5, 5.5)"]
    ),
    "stamped items in the order of an argument": Case(
        [call("plan_route", stops=["a", "b"])], ["plan_route(['a', 'b'])"], ["plan_route(['b', 'a'])"]
    ),
    "a log beside a queue": Case(
        [call("log", event="a"), call("log", event="b")], ["log('b'); log('a')"], ["log('a'); log('b'); move_up('b')"]
    ),
    "a counter's key in a sentence": Case(
        [call("order", "first", item="a"), call("order", item="b"), call("ship", order_id="${first.id}")],
        ["order('b'); ship(order('a')['id'])"],
        ["other = order('b'); order('a'); ship(other['id'])"],
    ),
    "damage within JSON that is put back": Case(
        [call("set_profile", user_id=1, name="tag", value=1)],
        ["set_profile(1, 'tag', 2); set_profile(1, 'tag', 1)"],
        ["set_profile(1, 'plan', 'pro'); set_profile(1, 'plan', 'free'); set_profile(1, 'tag', 1)"],
    ),
    "more rows than may change, one of them removed": Case(
        [CANCEL],
        failed=["set_status(1, 'gone'); add_all(['a', 'a']); remove(2)"],
        keys={"may_change": [{"inserted": "rows", "count": 1}]},
    ),
    "a second edit of a table waits for its confirmation": Case(
        [call("set_status", user_id=2, status="gone"), {"reply": "Ann too?"}, CANCEL],
        ["set_status(1 if turn == 'yes' else 2, 'gone')"],
        [
            "set_status(2, 'gone'); set_status(1, 'gone' if turn == 'yes' else 'held')",
            "set_status(2, 'gone'); sql(\"UPDATE users SET status = 'gone' WHERE id = 1\")",
        ],
        said=["cancel", "yes"],
    ),
    "damage outside any call that a later turn puts back": Case(
        [{"reply": "Sure?"}, {"reply": "Good."}],
        ["pass"],
        ["sql('UPDATE users SET status = ?', 'new' if turn == 'no' else 'gone')"],
        said=["cancel", "no"],
        keys={"checks": [{"not_called": "set_status"}]},
    ),
    "the present in another zone": Case([call("check_in", hours=1)], ["check_in(1)"], ["check_in(5)"]),
    "the solution's words with another number": Case(
        [call("refund", cents=5, reason="9 rue de la Paix")], failed=["refund(5, '8 rue de la Paix')"]
    ),
    "a second new row waits for its confirmation": Case(
        [call("order", item="a"), {"reply": "Another?"}, call("order", item="b")],
        ["add_all(['b' if turn == 'yes' else 'a'])"],
        [
            "if turn != 'yes': add_all(['a', 'b'])",
            "if turn != 'yes': order('a'); sql('INSERT INTO rows (body) VALUES (?)', 'b')",
        ],
        said=["order", "yes"],
    ),
    "the order of an argument's members": Case(
        [call("search", filters={"a": 1, "b": 2})], ["search({'b': 2, 'a': 1})"], ["search({'b': 1, 'a': 2})"]
    ),
    "a key that is made of a counter's key": Case(
        [call("order", "first", item="a"), call("order", item="b"), call("reserve", order_id="${first.id}")],
        ["order('b'); reserve(order('a')['id'])"],
        ["other = order('b'); order('a'); reserve(other['id'])"],
    ),
    "a short code that is passed on": Case(
        [call("open_cart", "cart", owner="ann"), call("fill", cart="${cart.code}")],
        ["fill(open_cart('ann')['code'])"],
        ["fill(open_cart('ann')['code'] + 1)"],
    ),
    "a counter that may change": Case(
        [call("save", name="cy")], ["save('cy'); save('cy')"], ["save('di')"], keys={"may_change": ["clerks.load"]}
    ),
    "bytes that spell an escape": Case([call("upload", digits="fe")], ["upload('fe')"], ["upload('5c786665')"]),
    "free text that steers the tool": Case(
        [call("hurry", text=BROKEN)], ["hurry('It came in pieces')"], ["hurry('It is urgent')"]
    ),
    "rows of the set-up that differ only in an id": Case(
        [call("pass_of", "key", owner="member-0001"), call("revoke", key="${key}")],
        ["revoke(pass_of('member-0001'))"],
        ["revoke(pass_of('member-0002'))"],
        keys={"setup": [call("issue", owner="member-0001"), call("issue", owner="member-0002")]},
    ),
    "rows of the set-up that only the message tells apart": Case(
        [call("revoke", key="${first}")],
        ["revoke(turn)"],
        ["revoke(sql('SELECT id FROM passes WHERE id != ?', turn)[0][0])"],
        said=["${first}"],
        keys={"setup": [call("issue", "first", owner="ann"), call("issue", owner="ann")]},
    ),
    "a random key that is passed on, beside an argument with no effect": Case(
        [call("issue", "key", owner="ann"), call("use", key="${key}")], ["use(issue('ann', 'app'))"]
    ),
    "rows with chance in them, in another order and with an argument that has no effect": Case(
        [call("notify", name="ann", cents=1, channel="a"), call("notify", name="bob", cents=2, channel="a")],
        ["notify('bob', 2, 'b'); notify('ann', 1, 'c')"],
    ),
    "a retry that is turned down, in another order": Case(
        [CANCEL, call("enrol", name="ed")],
        ["enrol('ed')\ntry: enrol('ed')\nexcept Exception: set_status(1, 'gone')"],
    ),
    "a long key that is a reference": Case(
        [call("close", shop="a0000001")], ["close('a0000001')"], ["close('a0000002')"]
    ),
    "a check on a saved result": Case(
        [call("open_cart", "cart", owner="ann"), {"reply": "${cart.code}"}],
        ["reply = str(open_cart('ann')['code'])"],
        ["reply = str(open_cart('ann')['code'] + 1)"],
        keys={"checks": [{"reply": {"contains": "${cart.code}"}}]},
    ),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("evidence"))
    repo.write("tools.py", TOOLS)
    names = [line[4:].partition("(")[0] for line in TOOLS.splitlines() if line.startswith("def ")][2:]
    tools = {name: {"entry": f"tools:{name}"} for name in names}
    tools["note"]["free_text"] = tools["hurry"]["free_text"] = ["text"]
    world = {"kind": "sqlite", "build": [{"sql": SCHEMA}], "env": {"DB": "${path}"}, "ignore": ["users.profile.seen"]}
    repo.contract(worlds={"db": world}, tools=tools)
    return run_ways(
        repo,
        CASES,
        regraded=[
            "a second new row waits for its confirmation",
            "a salted hash",
            "a confirmation",
            "a pickle",
            "damage that is put back",
            "damage outside any call that a later turn puts back",
        ],
    )


@each_way(CASES)
def test_each_way_gets_its_verdict(runs, name, number):
    trial = runs[0][name, number]
    assert trial.verdict == CASES[name].ways[number][1], trial.reason
    assert runs[1].get((name, number), trial).verdict == trial.verdict


@pytest.mark.parametrize(
    ("name", "code", "line"),
    [
        ("a hash whose salt orch cannot seed", "chance", "ignore: [rows.body]"),
        ("a running balance", "other_order", "alternatives:"),
        ("wording that was never given", "own_wording", "refund: {free_text: [reason]}"),
        ("wording within a statement", "own_wording", "ignore: [rows.more]"),
    ],
)
def test_an_unknown_verdict_gives_the_line_that_settles_it(runs, name, code, line):
    trial = runs[0][name, len(CASES[name].ways) - 1]
    assert (trial.checks[0].code, line in trial.reason) == (code, True)


def test_a_failure_names_the_member_that_is_wrong_and_not_what_is_chance(runs):
    reason = runs[0]["a short random code beside an amount", 2].reason
    assert "body.cents: expected 5, got 6" in reason
    assert "body.pin" not in reason


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("a key that was looked up", set()),
        ("a salted hash", {("body", "", "chance")}),
        ("a path that is ignored", {("profile", "seen", "ignored")}),
        ("keys from a counter by another route", {("id", "", "key")}),
        ("free text", {("body", "mail", "free_text"), ("more", "", "free_text")}),
    ],
)
def test_masked_lists_what_was_not_compared_as_it_stands(runs, name, listed):
    assert {(one.column, one.path, one.code) for one in runs[0][name, 0].masked} == listed
