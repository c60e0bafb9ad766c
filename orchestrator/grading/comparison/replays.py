"""The plays of a solution that a comparison may ask for. Each costs a lease, so it is made only when it is needed."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.errors import OrchError
from orchestrator.grading.play import Circumstances, Cue, Steps, play
from orchestrator.grading.run import Run
from orchestrator.lease.luck import seed_for
from orchestrator.lease.testbed import Testbed
from orchestrator.records.data import Call
from orchestrator.records.json_paths import Pattern

from .calls import Arguments, Lineup
from .evidence import Variation, tally
from .keys import counts_up
from .links import Field
from .pieces import ABSENT
from .sides import Side

_LATER = timedelta(seconds=3.3)
_A_SECOND_OR_MORE = 1.05
_JITTER = 0.02

ChooseWords = Callable[[Any, Any], Any]
"""Given the solution's value for an argument under `free_text` and the agent's, it returns the one to call with."""


def agents_words(own: Any, theirs: Any) -> Any:
    return theirs


class Series:
    """One play, with the further ones that show what varies in it."""

    def __init__(self, first: Run, play_again: Callable[[int], Run]) -> None:
        self.first = first
        self.further: list[Run] = []
        self.variation = Variation(first)
        self._play_again = play_again
        self._lock = threading.Lock()

    def extend_to(self, count: int) -> None:
        with self._lock:
            while len(self.further) < count:
                self.add(self._play_again(len(self.further) + 1))

    def add(self, again: Run) -> None:
        if not again.problem:
            self.variation.add(again)
        self.further.append(again)


class Replays:
    def __init__(self, testbed: Testbed, scenario: Scenario, steps: Steps, run: Run) -> None:
        self.testbed = testbed
        self.scenario = scenario
        self.run = run
        self._steps = steps
        self._played_at = time.monotonic()
        self._over_time = Series(run, self._play_later)

    @cached_property
    def arguments(self) -> Arguments:
        defaults = {}
        free_text = {}
        for name in {call.tool for call in self.run.trial.calls}:
            defaults[name] = self.testbed.toolbox.defaults_of(name)
            tool = self.testbed.contract.file.tools.get(name)
            free_text[name] = [tuple(path.split(".")) for path in tool.free_text] if tool else []
        return Arguments(defaults, free_text)

    def _play(self, circumstances: Circumstances, steps: Steps | None = None) -> Run:
        tamper = (lambda index, step: None) if steps else None  # steps out of their order may be refused
        with play(self.testbed, self.scenario, steps or self._steps, tamper, circumstances=circumstances) as (_, run):
            pass
        if run.set_up.unready and not run.problem:
            return replace(run, problem=run.set_up.unready[0].detail)
        return run

    def _play_later(self, number: int) -> Run:
        if number > 1 and not self.run.clock_can_move:
            time.sleep(max(0.0, self._played_at + _A_SECOND_OR_MORE - time.monotonic()))
        # Without the pause, a stamp that the solution sets anew may stay as the set-up left it.
        pause = timedelta(seconds=_A_SECOND_OR_MORE)
        return self._play(Circumstances(seed_for(self.run.trial.seed, number), later=_LATER * number, pause=pause))

    def played_again(self, times: int) -> list[Run]:
        """Return further plays, each with other seeds and a little later than the last."""
        self._over_time.extend_to(times)
        return self._over_time.further[:times]

    def problem_when_played_again(self) -> str:
        return self.played_again(1)[0].problem

    def over_time(self) -> Series:
        """Return the first play with one that had other seeds, and that began in another second."""
        problem = self.problem_when_played_again()
        if problem:
            raise OrchError(f"the solution worked once, and not when it was played again\n{problem}")
        if not self.run.clock_can_move:
            self._over_time.extend_to(2)
        return self._over_time

    def own_circumstances(self) -> Circumstances:
        """Return what it takes to give another play the first one's seeds and instants."""
        cues = {index: Cue(call.seed, call.at) for index, call in self.run.calls_by_step.items()}
        return Circumstances(self.run.trial.seed, cues)

    def with_own_luck(self) -> Series:
        """Return the first play with others just like it. They are what a mutant is compared with."""
        key = self.scenario.name, id(self), "own luck"
        return self.testbed.once(key, lambda: self._series(self.run, self.own_circumstances(), _JITTER))

    def in_place_of(self, trial: Run, lineup: Lineup, words: ChooseWords = agents_words) -> Series:
        """Play the solution as if it had been the agent: with its seeds, at its instants and in the chosen `words`."""
        step_of = {id(call): index for index, call in self.run.calls_by_step.items()}
        writing_tools = {call.tool for call in self.run.trial.calls if call.changes}
        # A call that failed may have used up a key, so the solution makes it too.
        attempts = [call for call in lineup.surplus if call.tool in writing_tools and _failed_harmlessly(call)]
        cues = {}
        for pair in sorted(lineup.pairs.values(), key=lambda pair: pair.index):
            if id(pair.expected) not in step_of:
                continue
            earlier = [call for call in attempts if call.started < pair.actual.started]
            attempts = attempts[len(earlier) :]
            index = step_of[id(pair.expected)]
            args = _with_parts_of(pair.actual.args, pair.wording, words)
            cues[index] = Cue(pair.actual.seed, pair.actual.at, args, [Step(call=c.tool, args=c.args) for c in earlier])
        circumstances = Circumstances(trial.trial.seed or self.run.trial.seed, cues)
        longest = max((pair.actual.seconds for pair in lineup.pairs.values()), default=0.0)
        first = self._play(circumstances)
        has_attempts = any(cue.attempts for cue in cues.values())
        if has_attempts and (first.problem or tally(first) != tally(self.run)):  # in this order, one of them worked
            circumstances = replace(
                circumstances, cues={index: replace(cue, attempts=()) for index, cue in cues.items()}
            )
            first = self._play(circumstances)
        return self._series(first, circumstances, longest + _JITTER)

    def _series(self, first: Run, circumstances: Circumstances, jitter: float) -> Series:
        """Vary what no play can be sure to share with the trial: the split second, and draws outside the calls."""

        def play_again(number: int) -> Run:
            share = 1 / ((number + 1) // 2)
            later = timedelta(seconds=jitter * share * (1 if number % 2 else -1))
            return self._play(replace(circumstances, later=later, process_seed=seed_for(circumstances.seed, number)))

        return Series(first, play_again)

    def counts_in_any_order(self, place: Field) -> bool:
        """Whether a key follows the order of the calls. One that stays with its row comes from the arguments."""
        writing = [index for index, call in self.run.calls_by_step.items() if _inserts_into(call, place)]
        if len(writing) < 2:
            return True

        def play_reversed() -> bool:
            steps = list(self._steps)
            for index, other in zip(writing, reversed(writing), strict=True):
                steps[index] = self._steps[other]
            return counts_up(Side(self._play(Circumstances(self.run.trial.seed), steps)), place)

        return self.testbed.once((self.scenario.name, id(self), "reversed", place), play_reversed)


def _inserts_into(call: Call, place: Field) -> bool:
    return any((change.world, change.table, change.op) == (*place[:2], "insert") for change in call.changes or ())


def _failed_harmlessly(call: Call) -> bool:
    return call.status in ("refused", "crashed") and call.code == "made" and not call.fault and not call.changes


def _with_parts_of(given: Mapping[str, Any], patterns: Sequence[Pattern], words: ChooseWords) -> Callable[[Any], Any]:
    """Return a function that puts these parts of the agent's arguments into the solution's."""

    def put(own: Any, theirs: Any, pattern: Pattern) -> Any:
        if isinstance(own, list) and isinstance(theirs, list) and len(own) == len(theirs):
            return [put(item, other, pattern) for item, other in zip(own, theirs, strict=True)]
        if not (isinstance(own, Mapping) and isinstance(theirs, Mapping)):
            return own
        name, rest = pattern[0], pattern[1:]
        if rest:
            return {**own, name: put(own[name], theirs.get(name), rest)} if name in own else own
        kept = {key: value for key, value in own.items() if key != name}
        chosen = words(own.get(name, ABSENT), theirs.get(name, ABSENT))
        return kept if chosen is ABSENT else {**kept, name: chosen}

    def reworded(args: Any) -> Any:
        for pattern in patterns:
            args = put(args, given, pattern)
        return _in_the_order_of(given, args)

    return reworded


def _in_the_order_of(theirs: Any, own: Any) -> Any:
    """The order of an object's members means nothing, yet it shows in a query string or a hash that is made of them."""
    if isinstance(own, list) and isinstance(theirs, list) and len(own) == len(theirs):
        return [_in_the_order_of(other, item) for other, item in zip(theirs, own, strict=True)]
    if not (isinstance(own, Mapping) and isinstance(theirs, Mapping)):
        return own
    shared = {name: _in_the_order_of(theirs[name], own[name]) for name in theirs if name in own}
    return shared | {name: value for name, value in own.items() if name not in shared}
