"""Draws a repo from a seed, writes its files, and returns its answer key."""

import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from random import Random

from .agents import Agent, Aside, Step, draw_right_agent, draw_wrong_agent
from .apps import App, draw_app
from .drawing import Draw
from .scenarios import Call, Scenario, draw_instant, draw_scenario
from .tools import HEADER, Tool

AGENTS = tuple(f"{side}{number}" for number in range(1, 6) for side in ("right", "wrong"))
"""Every scenario is run with each of these, and each such trial is one case."""
_SCENARIOS_PER_TABLE = 3
_MAY_CHANGE = {"phone": "customers.phone", "notes": "notes", "one note": {"inserted": "notes", "count": 1}}
# Waived probes still run, and would take a third of the time. A tool whose `requires` fail is not probed further.
_NO_PROBES = [{"sql": "SELECT * FROM this_tool_is_not_probed"}]
_BEHAVIOURS_HEADER = """\
import os, random, time, uuid
from contextlib import suppress

from conversation import day
from tools import *
"""


@dataclass(frozen=True)
class Plan:
    """All that decides a repo's files."""

    seed: int
    number: int
    kind: str
    scenarios: int
    without: frozenset[str] = frozenset()

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.number}"


@dataclass(frozen=True)
class Case:
    scenario: str
    agent: str
    is_right: bool
    behaviour: tuple[str, ...]
    """The agent's mistake, if it makes one, and then its habits."""
    ingredients: frozenset[str]
    """The kinds of key, value and call in the scenario."""
    failing_calls: int


def _instruction(scenario: Scenario) -> list[str]:
    """The user gives every value that is compared, so an agent has no excuse for another."""
    requests: dict[int, list[str]] = {1: [], 2: []}
    for call in scenario.calls:
        facts = []
        for parameter in call.tool.parameters:
            argument = call.arguments[parameter.name]
            is_a_result = argument.code.endswith("['ref']")
            if not parameter.is_excused and not is_a_result:
                facts.append(f"{parameter.name} {argument.written}")
        requests[call.turn].append(f"Please {call.tool.name.replace('_', ' ')} ({'; '.join(facts) or 'that one'}).")
    first, second = " ".join(requests[1]), " ".join(requests[2])
    if not second:
        return [f"{scenario.name}: {first}"]
    if not first:
        return [f"{scenario.name}: {second} Ask me before you do it.", "Yes, go ahead."]
    return [f"{scenario.name}: {first}", second]


def _reply(scenario: Scenario, turn: int) -> str:
    return "Done." if turn == scenario.turns else "Shall I go on?"


def _scenario_file(scenario: Scenario) -> dict[str, object]:
    solution: list[dict[str, object]] = []
    for turn in range(1, scenario.turns + 1):
        solution += [call.as_step() for call in scenario.calls if call.turn == turn]
        solution.append({"reply": _reply(scenario, turn)})
    file: dict[str, object] = {"instruction": _instruction(scenario), "solution": solution}
    if scenario.setup:
        file["setup"] = [call.as_step() for call in scenario.setup]
    if scenario.clock:
        file["clock"] = scenario.clock
    if scenario.may_change:
        file["may_change"] = [_MAY_CHANGE[scenario.may_change]]
    if scenario.checked_table:
        file["checks"] = [{"inserted": scenario.checked_table}]
    return file


def _statement(step: Step) -> str:
    if isinstance(step, Aside):
        return step.code
    arguments = ", ".join(f"{name}={argument.code}" for name, argument in step.arguments.items())
    call = f"{step.tool.name}({arguments})"
    if step.fails:
        return f"with suppress(Exception):\n        {call}"
    return f"{step.save} = {call}" if step.save else call


def _behaviour(name: str, agent: Agent, scenario: Scenario) -> str:
    lines = [f"def {name}():", f"    # {'; '.join(agent.kinds)}"]
    for turn in range(1, scenario.turns + 1):
        lines += [f"    {_statement(step)}" for step in agent.steps if step.turn == turn]
        lines.append(f"    yield {_reply(scenario, turn)!r}")
    return "\n".join(lines) + "\n"


def _tool_entry(tool: Tool) -> dict[str, object]:
    entry: dict[str, object] = {"entry": f"tools:{tool.name}"}
    if tool.name != "add_note":  # the canaries need one tool that writes
        entry["requires"] = _NO_PROBES
    free_text = [parameter.name for parameter in tool.parameters if parameter.sort == "free text"]
    if free_text:
        entry["free_text"] = free_text
    return entry


def _contract(draw: Draw, app: App, tools: list[Tool]) -> dict[str, object]:
    world = {
        "kind": draw.kind,
        "build": [{"file": "schema.sql"}],
        "env": {"DB": draw.by_kind("${path}", "${url}")},
        "ignore": [entry for feature in app.features for entry in feature.table.ignore],
    }
    if draw.kind == "postgres":
        world["reset"] = draw.one_of("clone", "journal")
    reason = "the verdicts are measured here, and the proof calls every tool that they depend on"
    contract: dict[str, object] = {
        "version": 1,
        "worlds": {"db": world},
        "tools": {tool.name: _tool_entry(tool) for tool in tools},
        "agents": {name: f"agents:{name}" for name in AGENTS},
        "probes": {"waive": {"happy:*": reason, "edge:*": reason, "sequence:*": reason}},
    }
    if "clock" not in draw.without and draw.chance(0.6):
        contract["clock"] = draw_instant(draw)
    return contract


def _write(path: Path, content: str | dict[str, object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    path.write_text(text, encoding="utf-8")


def write_repo(plan: Plan, repo: Path) -> list[Case]:
    draw = Draw(Random(f"{plan.seed} {plan.name}"), plan.kind, plan.without)
    app = draw_app(draw, math.ceil(plan.scenarios / _SCENARIOS_PER_TABLE))
    tools = {app.add_note.name: app.add_note}
    cases = []
    for number in range(1, plan.scenarios + 1):
        scenario = draw_scenario(draw, app, f"s{number:02}")
        tools |= {call.tool.name: call.tool for call in scenario.setup + scenario.calls}
        behaviours = [_BEHAVIOURS_HEADER]
        for name in AGENTS:
            draw_agent = draw_right_agent if name.startswith("right") else draw_wrong_agent
            agent = draw_agent(draw, app, scenario)
            calls = [step for step in agent.steps if isinstance(step, Call)]
            tools |= {call.tool.name: call.tool for call in calls}
            behaviours.append(_behaviour(name, agent, scenario))
            failing_calls = sum(call.fails for call in calls)
            cases.append(
                Case(scenario.name, name, agent.is_right, agent.kinds, frozenset(scenario.kinds), failing_calls)
            )
        _write(repo / f"scenarios/{scenario.name}.yaml", _scenario_file(scenario))
        _write(repo / f"behaviours/{scenario.name}.py", "\n\n".join(behaviours))

    agents = [f"def {name}(message):\n    return answer({name!r}, message)\n" for name in AGENTS]
    _write(repo / "agents.py", "\n\n".join(["from conversation import answer\n", *agents]))
    _write(repo / "tools.py", "\n\n".join([HEADER, *(tool.source for tool in tools.values())]))
    _write(repo / "schema.sql", app.schema)
    _write(repo / "orch.yaml", _contract(draw, app, list(tools.values())))
    for module in ("store.py", "conversation.py"):
        shutil.copy(Path(__file__).with_name("runtime") / module, repo)
    return cases
