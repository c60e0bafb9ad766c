"""Plays a scenario with no agent: its set-up, then a solution, a mutant of one, or nothing.

A play takes the phases of a trial, with the solution's steps in place of the conversation.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import Step
from orchestrator.errors import InputError
from orchestrator.lease.lease import Lease
from orchestrator.lease.luck import Luck, seed_for
from orchestrator.lease.steps import StepFailed, resolved, run_step
from orchestrator.lease.testbed import Testbed
from orchestrator.records.data import Call, CallCode
from orchestrator.records.results import Trial

from .collecting import collect
from .comparison.atoms import atoms, instant
from .run import Run
from .setting_up import set_up

Steps = Sequence[Written[Step]]
Tamper = Callable[[int, Step], Sequence[Step] | None]
"""Given a step and its index: the calls to make in its place, however they end; or None to leave it."""

_ONLY_FOR_A_SCRIPTED_MODEL = ("model_call", "model_says")
_NOW = re.compile(r"\$\{\s*now\b")


@dataclass(frozen=True)
class Cue:
    """How a call of the solution's is made like one of another run."""

    seed: str = ""
    at: datetime | None = None
    reword: Callable[[Any], Any] = dict
    """Given the step's arguments, it returns those to call with."""
    attempts: Sequence[Step] = ()
    """Calls to make first, however they end."""


@dataclass(frozen=True)
class Circumstances:
    """The luck and the time of a play."""

    seed: str
    cues: Mapping[int, Cue] | None = None
    """By the index of the step."""
    later: timedelta = timedelta()
    """How much later everything happens, where the clock can be moved."""
    pause: timedelta = timedelta()
    """How long the solution waits after the set-up, likewise."""
    process_seed: str = ""


@dataclass
class _Taken:
    """What came of a solution's steps."""

    replies: list[str] = field(default_factory=list)
    steps: dict[int, Step] = field(default_factory=dict)
    calls_by_step: dict[int, Call] = field(default_factory=dict)
    problem: str = ""


@contextmanager
def play(
    testbed: Testbed,
    scenario: Scenario,
    steps: Steps,
    tamper: Tamper | None = None,
    saved: Mapping[str, Any] = {},
    circumstances: Circumstances | None = None,
) -> Iterator[tuple[Lease, Run]]:
    """Yield the run, with its lease still open for grading. `saved` are results that the checks may name."""
    circumstances = circumstances or Circumstances(seed_for(scenario.name, 1))  # as a first scripted trial has it
    luck = Luck(circumstances.seed, testbed.toolbox.sites, circumstances.process_seed)
    with testbed.lease(scenario.scope, scenario.limits, luck=luck, passed_variables=scenario.passed_variables) as lease:
        if circumstances.later > timedelta():
            lease.clock.move_to(lease.clock.now() + circumstances.later)
        blank = Trial(scenario=scenario.name, agent="solution", number=1, seed=luck.seed)
        prepared = set_up(lease, scenario, blank)
        try:
            messages = scenario.messages(lease.scope, steps)
        except InputError:  # it may name a result of a set-up that failed
            messages = []
        if testbed.toolbox.import_changes:  # an agent imports all the tools, so the solution has to as well
            for tool in testbed.toolbox.found:
                lease.tools.load(tool)

        if circumstances.pause:
            lease.clock.move_to(lease.clock.now() + circumstances.pause)

        known_before = set(lease.scope.values)
        taken = _take_steps(lease, steps, tamper, circumstances) if lease.has_sandbox else _note_steps(lease, steps)
        own_saved = {name: value for name, value in lease.scope.values.items() if name not in known_before}

        replies = taken.replies + [""] * (len(messages) - len(taken.replies))
        said = {"messages": messages, "replies": replies, "reply": replies[-1] if replies else ""}
        trial = blank.model_copy(update={**said, "calls": lease.recorder.calls})
        run = collect(lease, scenario, prepared, trial, {**own_saved, **saved}, is_trial=False)
        run = replace(run, problem=taken.problem, saved=own_saved, calls_by_step=taken.calls_by_step)
        run = replace(run, argument_sources=_argument_sources(steps))
        yield (
            lease,
            replace(run, steps=taken.steps, from_now=_times_from_now(steps, taken), addresses=_addresses(lease)),
        )


def _take_steps(lease: Lease, steps: Steps, tamper: Tamper | None, circumstances: Circumstances) -> _Taken:
    """A solution stops at a step that goes wrong. A mutant goes on, as a careless agent would."""
    taken = _Taken()
    for index, written in enumerate(steps):
        if written.preview.action in _ONLY_FOR_A_SCRIPTED_MODEL:
            continue
        try:
            step = taken.steps[index] = resolved(lease, written)
            if step.reply is not None:
                taken.replies.append(step.reply)
                if index + 1 < len(steps):
                    lease.begin_turn(lease.recorder.turn + 1)
                continue
            if step.call and circumstances.cues is not None:
                step = _on_cue(lease, step, index, circumstances)
            instead = tamper(index, step) if tamper else None
            if instead is not None:
                _call_anyway(lease, instead)
                continue
            run_step(lease, step, written.place)
            if step.call:
                taken.calls_by_step[index] = lease.recorder.calls[-1]
        except StepFailed as failure:
            taken.problem = taken.problem or str(failure)
            if not tamper:
                break
    return taken


def _on_cue(lease: Lease, step: Step, index: int, circumstances: Circumstances) -> Step:
    """Get the lease ready for a call, and return the step to take."""
    cue = (circumstances.cues or {}).get(index, Cue())
    for number, attempt in enumerate(cue.attempts):
        lease.luck.lend(seed_for(circumstances.seed, "attempt", index, number))
        _call_anyway(lease, [attempt])
    if cue.at and step.call and not lease.tools.unknown(step.call):
        lease.tools.load(step.call)  # importing it would take time
        lease.clock.move_to(cue.at + circumstances.later)
    lease.luck.lend(cue.seed or seed_for(lease.luck.process_seed, "step", index))
    return step.model_copy(update={"args": cue.reword(step.args)})


def _times_from_now(steps: Steps, taken: _Taken) -> frozenset[float]:
    """Return the times that the steps spell with `${now}`."""
    times: set[float | None] = set()
    for index, step in taken.steps.items():
        raw = repr(steps[index].raw)
        if _NOW.search(raw):
            times |= set(map(instant, atoms([step.args, step.sql, step.rows]))) - set(map(instant, atoms(raw)))
    return frozenset(time for time in times if time)


def _argument_sources(steps: Steps) -> dict[tuple[int, str], int]:
    sources = {}
    saved_by: dict[str, int] = {}
    for index, written in enumerate(steps):
        args = written.raw.get("args") if isinstance(written.raw, Mapping) else None
        for argument, value in args.items() if isinstance(args, Mapping) else ():
            found = re.match(r"\$\{(\w+)", str(value))
            if found and found[1] in saved_by:
                sources[index, argument] = saved_by[found[1]]
        if written.preview.save:
            saved_by[written.preview.save] = index
    return sources


def _addresses(lease: Lease) -> dict[str, str]:
    if not lease.has_sandbox:
        return {}
    layout = lease.programs.slot.layout
    names = {layout.repo: "repo", layout.env["HOME"]: "home", layout.env["TMPDIR"]: "tmp"}
    for world, store in lease.stores.items():
        for name, value in store.placeholders.items():
            if isinstance(value, str) and "/" in value:
                names.setdefault(value, f"{world}.{name}")
    return names


def _call_anyway(lease: Lease, steps: Sequence[Step]) -> None:
    for step in steps:
        result = lease.call(step.call or "", step.args).result
        if step.save:
            lease.scope = lease.scope.plus({step.save: result})


def _note_steps(lease: Lease, steps: Steps) -> _Taken:
    """With no sandbox, no tool can be called. Record what an agent would report if it took just these steps."""
    taken = _Taken()
    for written in steps:
        step = written.preview
        if step.reply is not None:
            taken.replies.append(step.reply)
        elif step.call:
            code: CallCode = "no_arguments" if needs_saved_result(lease, written) else "made"
            lease.recorder.add(Call(step.call, step.args, step.expect, turn=len(taken.replies) + 1, code=code))
    return taken


def needs_saved_result(lease: Lease, written: Written[Step]) -> bool:
    """Whether a step uses a `${…}` that the lease has no value for."""
    try:
        written.resolve(lease.scope)
    except InputError:
        return True
    return False
