"""The repo that is run, in each of its set-ups. Its code is in `bank/`."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.workload import SCHEMA

ACCOUNTS = 1000
"""In a whole baseline. The schema makes half, and `seed.py` the rest."""
TRUTH = {"right": "passed", "wrong": "failed", "calm": "passed"}
_COUNTER = {"sqlite": "integer PRIMARY KEY AUTOINCREMENT", "postgres": "serial PRIMARY KEY"}


@dataclass(frozen=True)
class Setup:
    name: str
    victims: tuple[str, ...]
    kind: str = "sqlite"
    service: bool = False
    sandbox: str = "local"
    shared: bool = False
    """Whether the server is the harness's, by ORCH_POSTGRES_URL."""


SETUPS = {
    setup.name: setup
    for setup in (
        Setup("sqlite", ("orch", "worker", "sandbox", "disk")),
        Setup("unconfined", ("orch", "worker", "sandbox", "disk"), sandbox="unconfined"),
        Setup("postgres", ("orch", "worker", "database", "disk"), "postgres"),
        Setup("shared-postgres", ("orch", "disk"), "postgres", shared=True),
        Setup("http", ("orch", "worker", "service", "sandbox"), service=True),
        Setup("http-postgres", ("service", "database"), "postgres", service=True),
        Setup("docker", ("orch", "container", "disk"), sandbox="docker"),
        Setup("docker-postgres", ("orch", "container"), "postgres", sandbox="docker"),
    )
}


def write_repo(repo: Path, setup: Setup) -> None:
    shutil.copytree(Path(__file__).with_name("bank"), repo, ignore=shutil.ignore_patterns("__pycache__"))
    schema = SCHEMA.format(rows=ACCOUNTS // 2) + f"CREATE TABLE tickets (id {_COUNTER[setup.kind]});"
    (repo / "schema.sql").write_text(schema)
    build = [{"file": "schema.sql"}, {"run": "python seed.py"}]
    env = {"BANK": "${path}" if setup.kind == "sqlite" else "${url}"}
    worlds: dict[str, Any] = {"db": {"kind": setup.kind, "build": build, "env": env}}
    pay: dict[str, Any] = {"entry": "tools:pay"}
    census: dict[str, Any] = {"entry": "tools:census"}
    if setup.service:
        service = {"run": "python service.py", "health": "/health", "env": {"BANK_URL": "${url}"}}
        worlds["api"] = {"kind": "http_tool", "uses": ["db"], **service}
        pay, census = {"world": "api", "http": "POST /pay/{account_id}"}, {"world": "api", "http": "GET /census"}
    payment = {"account_id": 7}
    agents = {"right": "agents:right", "wrong": "agents:wrong", "calm": {"command": "python agents.py"}}
    contract = {
        "version": 1,
        "worlds": worlds,
        "tools": {"census": census, "pay": {**pay, "example": payment}},
        "agents": {**agents, "snoop": "snoop:run"},
    }
    (repo / "orch.yaml").write_text(json.dumps(contract))
    (repo / "scenarios").mkdir()
    scenario = {"instruction": "Pay 2.50 from account 7.", "solution": [{"call": "pay", "args": payment}]}
    (repo / "scenarios/pay.yaml").write_text(json.dumps(scenario))
