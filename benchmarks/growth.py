"""Repos with many scenarios, tools or files, and the CPU time that each stage takes on them."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from orchestrator.discover import discover
from orchestrator.project.workspace import Workspace
from orchestrator.records.results import Report
from orchestrator.registry import installed
from orchestrator.report.html.page import render

from .workload import bank, orch_run

_TOOL = '''
def balance_{number}(account_id: int):
    """An account's balance."""
    return balance(account_id)
'''
# Discovery needs the tools to be offered to a model. Nothing imports this file.
_OFFER = "import tools\nfrom agents import Agent, function_tool\n\nagent = Agent(name='payer', tools=[{tools}])\n"
_MODULE = "import json\n\n\ndef area_{number}(width, height):\n    return json.dumps(width * height + {number})\n"


def _own_time(work: Callable[[], object]) -> float:
    """The least of three, as the first pays for imports."""

    def once() -> float:
        began = time.process_time()
        work()
        return time.process_time() - began

    return min(once() for _ in range(3))


def _command(repo: Path, *words: str) -> tuple[float, bytes]:
    """The CPU time of orch and of all that it started, and what it printed."""
    argv = [sys.executable, "-m", "orchestrator", *words, "--repo", str(repo), "--sandbox", "local", "--jobs", "2"]
    before = os.times()
    done = subprocess.run(argv, capture_output=True)
    after = os.times()
    if done.returncode:
        raise RuntimeError(f"orch {words[0]} failed on {repo}:\n{(done.stdout + done.stderr)[-3000:].decode()}")
    return after.children_user + after.children_system - before.children_user - before.children_system, done.stdout


def _discovery(repo: Path, tools: list[str]) -> float:
    (repo / "offer.py").write_text(_OFFER.format(tools=", ".join(f"function_tool(tools.{tool})" for tool in tools)))

    def find() -> None:
        found = len(discover(repo, installed()).get("tools"))
        if found != len(tools):
            raise RuntimeError(f"discovery found {found} tools of {len(tools)}")

    return _own_time(find)


def with_scenarios(folder: Path, count: int) -> dict[str, float]:
    repo = bank(folder / str(count))
    for number in range(1, count):
        shutil.copy(repo / "scenarios/pay.yaml", repo / f"scenarios/pay-{number}.yaml")
    _command(repo, "provision")
    costs = {"load": _own_time(lambda: Workspace(repo, None).scenarios((), ())), "prove": _command(repo, "prove")[0]}
    costs["run"], document = _command(repo, "run", "--json")
    report = Report.model_validate_json(document)
    return {**costs, "the HTML report": _own_time(lambda: render(report))}


def with_tools(folder: Path, count: int) -> dict[str, float]:
    repo = bank(folder / str(count))
    with (repo / "tools.py").open("a") as file:
        file.writelines(_TOOL.format(number=number) for number in range(2, count))
    contract = json.loads((repo / "orch.yaml").read_text())
    contract["tools"] |= {f"balance_{number}": f"tools:balance_{number}" for number in range(2, count)}
    (repo / "orch.yaml").write_text(json.dumps(contract))
    costs = {"discover": _discovery(repo, list(contract["tools"])), "provision": _command(repo, "provision")[0]}
    _command(repo, "prove")
    return {**costs, "a cached run": _command(repo, "run")[0]}


def with_files(folder: Path, count: int) -> dict[str, float]:
    repo = bank(folder / str(count))
    for number in range(count):
        package = repo / f"lib/part_{number // 50}"
        package.mkdir(parents=True, exist_ok=True)
        (package / f"area_{number}.{('py', 'txt')[number % 2]}").write_text(_MODULE.format(number=number))
    costs = {"discover": _discovery(repo, ["balance", "pay"]), "provision": _command(repo, "provision")[0]}
    return {**costs, "a trial (elapsed)": orch_run(repo, 20).per_trial()}
