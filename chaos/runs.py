"""One run that is disrupted, the command after it, and what the oracles make of both."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from . import oracles
from .command import Command
from .disruptions import disrupt, moment
from .environment import RunEnvironment
from .workload import SETUPS, TRUTH, Setup

_TIMES = 2
_PLANNED = _TIMES * len(TRUTH)
_OPTIONS = ["--trials", str(_TIMES), *(part for name in TRUTH for part in ("--agent", name))]
VICTIMS = ("orch", "worker", "service", "database", "container", "sandbox", "disk")


@dataclass
class Outcome:
    phase: str = ""
    """The phase in which the run was disrupted. Empty if it was not."""
    status: int | None = None
    resumed: bool = False
    verdicts: Counter[str] = field(default_factory=Counter)
    violations: list[tuple[str, str]] = field(default_factory=list)
    events: list[dict[str, Any]] = field(default_factory=list)
    printed: str = ""

    def note(self, requirement: str, ways: Iterable[str]) -> None:
        self.violations += [(requirement, way) for way in ways]


def draw(seed: int, number: int) -> tuple[Setup, str]:
    """The victims take turns, so that a few runs meet them all."""
    victim = VICTIMS[number % len(VICTIMS)]
    setups = [setup for setup in SETUPS.values() if victim in setup.victims]
    return Random(f"{seed} {number} set-up").choice(setups), victim


def _judge(environment: RunEnvironment, command: Command, earlier: oracles.Trials, outcome: Outcome) -> oracles.Trials:
    outcome.note("left behind", ["orch hung"] * command.hung + environment.leftovers())
    environment.free_disk()
    trials = oracles.stored(environment.repo)
    outcome.note("false pass", oracles.false_passes(command, trials))
    outcome.note("blamed", oracles.misplaced_blame(command, trials))
    outcome.note("lost", oracles.lost_trials([*earlier, *command.trials], trials))
    outcome.printed += command.printed
    return trials


def quiet_run(environment: RunEnvironment) -> Outcome:
    """It shows that the truth is true, and gives the events by which the disruptions are timed."""
    command = Command(environment, *_OPTIONS).finish()
    outcome = Outcome(status=command.status, events=command.events)
    trials = _judge(environment, command, [], outcome)
    outcome.note("unsound sequel", oracles.unsound_sequel(command, trials, _PLANNED, command.findings))
    return outcome


def disrupted_run(environment: RunEnvironment, victim: str, quiet: Sequence[dict[str, Any]], chance: Random) -> Outcome:
    command = Command(environment, *_OPTIONS)
    moment(victim, quiet, chance).wait(command)
    outcome = Outcome(disrupt(victim, environment, command, chance), command.finish().status)
    trials = _judge(environment, command, [], outcome)
    outcome.verdicts.update(trial["verdict"] for trial in trials)
    outcome.resumed = len(trials) < _PLANNED
    sequel = Command(environment, *_OPTIONS, *["--resume"] * outcome.resumed).finish()
    trials = _judge(environment, sequel, trials if outcome.resumed else [], outcome)
    outcome.note("unsound sequel", oracles.unsound_sequel(sequel, trials, _PLANNED, quiet[-1]["findings"]))
    outcome.violations = list(dict.fromkeys(outcome.violations))
    return outcome
