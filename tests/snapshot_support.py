"""A shop whose tools write ids, times and chance of every sort, with one scenario that calls them all."""

from contextlib import ExitStack

from orchestrator.project.pipeline import prove_all
from orchestrator.project.snapshots import SnapshotStage
from orchestrator.project.workspace import Workspace
from orchestrator.records.results import Report
from orchestrator.report.group import ReporterGroup

FILE = "orch-snapshots/day.yaml"
SCHEMA = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name, tenant, token DEFAULT (lower(hex(randomblob(12)))),
                        since DEFAULT CURRENT_TIMESTAMP, born, profile);
CREATE TABLE charges (id TEXT PRIMARY KEY, customer, cents, at, expires, due, pin, note, scratch);
CREATE TABLE lines (id INTEGER PRIMARY KEY, code, amount);
INSERT INTO customers (id, name, tenant, born, profile) VALUES
  (1, 'Ann', 'a', '1990-04-01', '{"plan": "free", "seats": 1}'), (2, 'Bob', 'b', '1985-02-03', '{}');
"""
TOOLS = """
import json, os, secrets, sqlite3, time, uuid
from datetime import date, datetime, timedelta

def sql(text, *values):
    with sqlite3.connect(os.environ["DB"]) as db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(text, values)]

def customers(tenant):
    return sql("SELECT * FROM customers WHERE tenant = ?", tenant)

def charge(customer, cents):
    if cents > 9000:
        raise ValueError("too much")
    key, link = str(uuid.uuid4()), f"https://pay.test/{customer}?t={secrets.token_urlsafe()}"
    times = datetime.now().isoformat(), int(time.time()) + 1800, str(date.today() + timedelta(30))
    values = key, customer, cents, *times
    pin = sql("SELECT abs(random()) % 900 + 100 AS pin")[0]["pin"]
    sql("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?, 1)", *values, pin, os.environ["SHOP_SECRET"])
    return {"id": key, "mail": f"Dear customer,\\nplease pay at {link}", "store": os.environ["DB"]}

def upgrade(customer, charge):
    sql("UPDATE customers SET profile = json_set(profile, '$.plan', 'pro', '$.by', ?) WHERE id = ?", charge, customer)

def restock():
    with sqlite3.connect(os.environ["DB"]) as db:
        db.executemany("INSERT INTO lines (code, amount) VALUES (?, ?)", [(uuid.uuid4().hex, n) for n in range(50)])
"""
SOLUTION = [
    {"call": "customers", "args": {"tenant": "a"}},
    {"call": "charge", "args": {"customer": 1, "cents": 9999}, "expect": "refused"},
    {"call": "charge", "args": {"customer": 1, "cents": 5000}, "save": "made"},
    {"call": "upgrade", "args": {"customer": 1, "charge": "${made.id}"}},
    {"call": "restock"},
]


def shop(repo, **contract):
    repo.write("tools.py", TOOLS)
    repo.write(".env", "SHOP_SECRET=made-up-secret-0123456789\n")
    world = {"kind": "sqlite", "build": [{"sql": SCHEMA}], "env": {"DB": "${path}"}, "ignore": ["charges.scratch"]}
    tools = {name: f"tools:{name}" for name in ("customers", "charge", "upgrade", "restock")}
    repo.contract(runtime={"env_file": ".env"}, worlds={"db": world}, tools=tools, **contract)
    repo.scenario("day", instruction="Go.", solution=SOLUTION)
    return repo


class Notes(ReporterGroup):
    def __init__(self):
        super().__init__()
        self.text = ""

    def note(self, text):
        self.text += f"{text}\n"


def prove(repo, clock=None, update=False, notes=None):
    """Prove every scenario, without the gate. Return the first one's proof."""
    workspace = Workspace(repo.path, None, clock)
    report = Report(command="prove")
    with ExitStack() as stack:
        testbed = workspace.open(stack, notes or ReporterGroup())
        prove_all(testbed, workspace.scenarios((), ()), False, report, SnapshotStage(workspace, update))
    return report.scenarios[0]
