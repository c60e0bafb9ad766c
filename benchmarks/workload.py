"""The work that is measured: an agent that looks up one account and books one payment, in a table of any size."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
OTHERS_PYTHON = ROOT / ".venv-bench/bin/python"
"""It has Inspect AI, LangChain and the OpenAI SDK."""

SCHEMA = """
CREATE TABLE accounts (id integer PRIMARY KEY, holder text NOT NULL, cents integer NOT NULL);
CREATE TABLE payments (id integer PRIMARY KEY, account_id integer NOT NULL, cents integer NOT NULL);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
INSERT INTO accounts SELECT i, 'holder ' || i, 1000 FROM n;
"""
_TOOLS = """
import os
from contextlib import closing
{connect}

def _sql(*statements):
    with closing(connect()) as db:
        for text, *values in statements:
            cursor = db.execute(text.replace("?", MARK), values)
            rows = cursor.fetchall() if cursor.description else []
        db.commit()
        return rows

def balance(account_id: int):
    rows = _sql(("SELECT cents FROM accounts WHERE id = ?", account_id)) if type(account_id) is int else []
    return {{"cents": rows[0][0]}} if rows else {{"error": "no such account"}}

def pay(account_id: int, cents: int):
    if "error" in balance(account_id) or type(cents) is not int:
        return {{"error": "refused"}}
    _sql(
        ("UPDATE accounts SET cents = cents - ? WHERE id = ?", cents, account_id),
        ("INSERT INTO payments SELECT count(*) + 1, ?, ? FROM payments", account_id, cents),
    )
    return {{"paid": cents}}
"""
_CONNECT = {
    "sqlite": "import sqlite3\nMARK = '?'\ndef connect(): return sqlite3.connect(os.environ['BANK'])",
    "postgres": "import psycopg\nMARK = '%s'\ndef connect(): return psycopg.connect(os.environ['BANK'])",
}
_AGENT = """
{imports}
from tools import balance, pay

def run(message):
    {wait}
    balance(7)
    pay(7, 250)
    return "Paid."

if __name__ == "__main__":
    print(run(input()))
"""
# The peak that `wait4` gives would be this process's, if that is higher: a child inherits it.
_ORCH = """
import atexit, orchestrator.cli
atexit.register(lambda: print(open("/proc/self/status").read()))
orchestrator.cli.main()
"""
_HEAVY = "import openai\nfrom langchain.agents import create_agent\nfrom langchain_openai import ChatOpenAI"


def bank(
    folder: Path, kind: str = "sqlite", rows: int = 1000, heavy: bool = False, waits: float = 0, **world: Any
) -> Path:
    repo = folder / "-".join(map(str, ["bank", kind, rows, heavy, waits, *world.values()]))
    (repo / "scenarios").mkdir(parents=True, exist_ok=True)
    (repo / "schema.sql").write_text(SCHEMA.format(rows=rows))
    (repo / "tools.py").write_text(_TOOLS.format(connect=_CONNECT[kind]))
    wait = f"import time; time.sleep({waits})" if waits else ""
    (repo / "agent.py").write_text(_AGENT.format(imports=_HEAVY * heavy, wait=wait))
    env = {"BANK": "${path}" if kind == "sqlite" else "${url}"}
    payment = {"account_id": 7, "cents": 250}
    contract = {
        "version": 1,
        "runtime": {"interpreter": str(OTHERS_PYTHON)} if heavy else {},
        "worlds": {"db": {"kind": kind, "build": [{"file": "schema.sql"}], "env": env, **world}},
        "tools": {"balance": "tools:balance", "pay": {"entry": "tools:pay", "example": payment}},
        "agents": {"payer": "agent:run"},
    }
    (repo / "orch.yaml").write_text(json.dumps(contract))
    scenario = {"instruction": "Pay 2.50 from account 7.", "solution": [{"call": "pay", "args": payment}]}
    (repo / "scenarios/pay.yaml").write_text(json.dumps(scenario))
    return repo


@dataclass(frozen=True)
class Ran:
    seconds: float
    peak_megabytes: float
    """Of orch's own process."""
    starts: list[float]

    def per_trial(self, warm_up: int = 5) -> float:
        """The mean time from one trial's start to the next one's, so with its reset, once the slots are warm."""
        return (self.starts[-1] - self.starts[warm_up]) / (len(self.starts) - 1 - warm_up)


def orch_run(repo: Path, trials: int, jobs: int = 1, sandbox: str = "local") -> Ran:
    """The real command. A trial that does not pass is no measurement."""
    options = ["--repo", str(repo), "--trials", str(trials), "--jobs", str(jobs), "--sandbox", sandbox]
    began = time.perf_counter()
    process = subprocess.run([sys.executable, "-c", _ORCH, "run", *options], stdout=subprocess.PIPE, text=True)
    said = process.stdout
    seconds = time.perf_counter() - began
    if process.returncode:
        raise RuntimeError(f"orch run failed on {repo.name}:\n{said[-3000:]}")
    lines = (max((repo / ".orch/runs").iterdir()) / "trials.jsonl").read_text().splitlines()
    starts = sorted(datetime.fromisoformat(json.loads(line)["started"]).timestamp() for line in lines)
    return Ran(seconds, int(said.partition("VmHWM:")[2].split()[0]) / 1024, starts)
