"""One run that is struck, the command after it, and what the oracles make of both."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from . import oracles
from .arena import Arena
from .blows import moment, strike
from .command import Command
from .workload import SETUPS, TRUTH, Setup

_TIMES = 2
_PLANNED = _TIMES * len(TRUTH)
_OPTIONS = ["--trials", str(_TIMES), *(part for name in TRUTH for part in ("--agent", name))]
VICTIMS = ("orch", "worker", "service", "database", "container", "sandbox", "disk")


@dataclass
class Outcome:
    phase: str = ""
    """In which the blow fell. Empty if none did."""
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
    return Random(f"{seed} {number} set-up").choice([one for one in SETUPS.values() if victim in one.victims]), victim


def _judge(arena: Arena, command: Command, earlier: oracles.Trials, outcome: Outcome) -> oracles.Trials:
    outcome.note("left behind", ["orch hung"] * command.hung + arena.leftovers())
    arena.free_disk()
    trials = oracles.stored(arena.repo)
    outcome.note("false pass", oracles.false_passes(command, trials))
    outcome.note("blamed", oracles.misplaced_blame(command, trials))
    outcome.note("lost", oracles.lost_trials([*earlier, *command.trials], trials))
    outcome.printed += command.printed
    return trials


def quiet_run(arena: Arena) -> Outcome:
    """It shows that the truth is true, and gives the events by which the blows are timed."""
    command = Command(arena, *_OPTIONS).finish()
    outcome = Outcome(status=command.status, events=command.events)
    trials = _judge(arena, command, [], outcome)
    outcome.note("unsound sequel", oracles.unsound_sequel(command, trials, _PLANNED, command.findings))
    return outcome


def struck_run(arena: Arena, victim: str, quiet: Sequence[dict[str, Any]], chance: Random) -> Outcome:
    command = Command(arena, *_OPTIONS)
    moment(victim, quiet, chance).wait(command)
    outcome = Outcome(strike(victim, arena, command, chance), command.finish().status)
    trials = _judge(arena, command, [], outcome)
    outcome.verdicts.update(trial["verdict"] for trial in trials)
    outcome.resumed = len(trials) < _PLANNED
    sequel = Command(arena, *_OPTIONS, *["--resume"] * outcome.resumed).finish()
    trials = _judge(arena, sequel, trials if outcome.resumed else [], outcome)
    outcome.note("unsound sequel", oracles.unsound_sequel(sequel, trials, _PLANNED, quiet[-1]["findings"]))
    outcome.violations = list(dict.fromkeys(outcome.violations))
    return outcome
