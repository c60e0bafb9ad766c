"""Runs many ways of doing one task, each as an agent, without the gate and the mutants."""

import json
from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest

from orchestrator.grading.proof import prove_again
from orchestrator.project.workspace import Workspace
from orchestrator.records.results import Trial
from orchestrator.report.group import ReporterGroup
from orchestrator.runs.regrade import regrade_trial
from orchestrator.trials.jobs import Job, Overlay
from orchestrator.trials.trial import run_trial

MOST_WAYS = 8
AGENTS = """
import json, time
from tools import *

def follow(number, message):
    name, _, turn = message.partition("|")
    names = {**globals(), "turn": turn.strip(), "reply": "done"}
    exec(json.load(open("ways.json"))[name.strip()][number], names)
    return names["reply"]
""" + "".join(f"def way{number}(message): return follow({number}, message)\n" for number in range(MOST_WAYS))


@dataclass
class Case:
    """A solution, and the Python of the agents that must get each verdict."""

    solution: list
    passed: list = field(default_factory=list)
    failed: list = field(default_factory=list)
    unknown: list = field(default_factory=list)
    said: list = field(default_factory=lambda: [""])
    keys: dict = field(default_factory=dict)

    @property
    def ways(self):
        return [(way, verdict) for verdict in ("passed", "failed", "unknown") for way in getattr(self, verdict)]


def call(tool, save=None, **args):
    return {"call": tool, "args": args, **({"save": save} if save else {})}


def each_way(cases):
    found = [(name, number) for name, case in cases.items() for number in range(len(case.ways))]
    return pytest.mark.parametrize(("name", "number"), found)


def run_ways(repo, cases, regraded=()):
    """Return each trial by its case and number, and for the `regraded` cases also its regrade."""
    repo.write("ways.json", json.dumps({name: [way for way, _ in case.ways] for name, case in cases.items()}))
    repo.agents(AGENTS, *(f"way{number}" for number in range(MOST_WAYS)))
    for name, case in cases.items():
        repo.scenario(name, instruction=[f"{name} | {text}" for text in case.said], solution=case.solution, **case.keys)
    workspace = Workspace(repo.path, None)
    trials, regrades = {}, {}
    with ExitStack() as stack:
        testbed = workspace.open(stack, ReporterGroup())

        def run_case(scenario):
            proved = prove_again(testbed, scenario)
            assert proved.report.proof == "proved", f"{scenario.name}: {proved.report.detail}"
            for number in range(len(cases[scenario.name].ways)):
                trial = run_trial(testbed, Job(proved, f"way{number}", 1, Overlay(), "live", []))
                trials[scenario.name, number] = trial
                if scenario.name in regraded:
                    stored = Trial.model_validate_json(trial.model_dump_json())
                    regrades[scenario.name, number] = regrade_trial(testbed, proved, stored)

        testbed.each(run_case, workspace.scenarios((), ()), "trials")
    return trials, regrades
