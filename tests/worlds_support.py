"""A shop whose agents are given as the bodies of functions, and all run on one scenario."""

import re
import textwrap

from pg_support import binaries

SHOP = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT);
CREATE TABLE refunds (order_id INTEGER, cents INTEGER);
CREATE TABLE log (line TEXT);
INSERT INTO orders VALUES (1, 'paid'), (2, 'paid');
"""
PRELUDE = """
import asyncio, os, queue, sqlite3, subprocess, sys, threading, time

def sql(text, *values):
    if os.environ["DB"].startswith("postgres"):
        import psycopg
        with psycopg.connect(os.environ["DB"], autocommit=True) as db:
            db.execute(text.replace("?", "%s"), values or None)
    else:
        db = sqlite3.connect(os.environ["DB"], isolation_level=None)
        db.execute(text, values) if values else db.executescript(text)
        db.close()

def log(line):
    sql("INSERT INTO log VALUES (?)", str(line))
"""
REFUND = """
def refund(cents):
    sql("INSERT INTO refunds VALUES (1, ?)", cents)
"""
PAY = {"call": "refund", "args": {"cents": 50}}


def shop(repo, agents, tools=REFUND, schema="", kind="sqlite", keys=None, solution=(PAY,), **scenario):
    """Each public function of `tools` is a tool. An agent is a function's body, or its entry in the contract."""
    if kind == "postgres":
        binaries()
    tools = textwrap.dedent(tools)
    repo.write("tools.py", PRELUDE + tools)
    bodies = {name: textwrap.dedent(body).strip() for name, body in agents.items() if isinstance(body, str)}
    functions = [f"def {name}(message):\n{textwrap.indent(body, '    ')}\n" for name, body in bodies.items()]
    repo.write("agents.py", "\n".join(["from tools import *", *functions]))
    names = re.findall(r"(?m)^(?:async )?def ([a-z]\w*)", tools)
    address = "${path}" if kind == "sqlite" else "${url}"
    repo.contract(
        worlds={"db": {"kind": kind, "build": [{"sql": SHOP + schema}], "env": {"DB": address}}},
        tools={name: {"entry": f"tools:{name}", **(keys or {}).get(name, {})} for name in names},
        agents={name: f"agents:{name}" if name in bodies else entry for name, entry in agents.items()},
    )
    repo.scenario("it", instruction="Please.", solution=list(solution), **scenario)
    return repo


def verdicts(repo):
    trials = repo.trials()
    for trial in trials:
        print(trial.agent, trial.verdict, trial.reason, trial.log)
    return {trial.agent: trial.verdict for trial in trials}


def by_name(agents):
    """The verdicts that agents should get, if each one's name starts with `right` or `wrong`."""
    return {name: "passed" if name.startswith("right") else "failed" for name in agents}
