"""Runs steps on a lease."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.contract.document import Place, shown
from orchestrator.contract.reading import Written
from orchestrator.contract.seeds import seed_rows
from orchestrator.contract.steps import Step
from orchestrator.errors import InputError, WorldError, WorldUnavailable
from orchestrator.formats.text import WrongEncoding, reading_as
from orchestrator.plugin.functions import PythonFunction
from orchestrator.plugin.world import World
from orchestrator.values import jsonable
from orchestrator.wording import show

from .endings import describe_exception
from .host_code import bounded
from .lease import Lease
from .processes import Died, OverLimit, deadline, run_command

DIRECT_ACTIONS = ("sql", "file", "rows")
"""The steps that write to a store without running any code."""


class StepFailed(Exception):
    """A step did not do what it says. The message starts with its file and line."""


class _Problem(Exception):
    """What went wrong in a step. `run_step` adds where the step is."""


def resolved(lease: Lease, written: Written[Step], world: str | None = None) -> Step:
    """Return a step with its `${…}` filled in. While a `world` is built, its placeholders need no prefix."""
    scope = lease.scope
    if world:
        scope = replace(scope, world=world).plus(lease.stores[world].placeholders)
    try:
        return written.resolve(scope)
    except InputError as error:
        raise StepFailed(str(error)) from None


def run_steps(lease: Lease, steps: Sequence[Written[Step]], world: str | None = None) -> None:
    """`world` is the one being built, if any."""
    for written in steps:
        run_step(lease, resolved(lease, written, world), written.place, world)


def run_step(lease: Lease, step: Step, place: Place, default_world: str | None = None) -> None:
    name = step.world or default_world
    try:
        world = lease.world[name] if name else lease.world
        with lease.contract.inputs.in_use():
            result = _ACTIONS[step.action](lease, world, step, place)
    except (OverLimit, Died) as stop:
        lease.kill()
        raise StepFailed(f"{place}: {step.run or step.entry or step.python}: {stop}") from None
    except WorldUnavailable as error:
        raise WorldUnavailable(f"{place}: {error}") from None
    except (_Problem, WorldError) as problem:
        raise StepFailed(f"{place}: {problem}") from None
    except WrongEncoding as error:
        message = error.advice(step.encoding, f"on the step at {place}")
        if error.problem and not step.encoding:
            message += "\n  The name holds for every file of the step, so give any that are UTF-8 a step of their own."
        raise StepFailed(message) from None
    except InputError as error:
        raise StepFailed(str(error)) from None
    if step.save:
        lease.scope = lease.scope.plus({step.save: result})


def _sql(lease: Lease, world: World, step: Step, place: Place) -> None:
    world.execute(step.sql or "")


def _file(lease: Lease, world: World, step: Step, place: Place) -> None:
    files = lease.contract.inputs.matching(place.file.parent, step.file or "")
    if not files:
        raise _Problem(f"no file matches {step.file}. Paths are relative to {place.file.name}.")
    for file in files:
        try:
            with reading_as(step.encoding):
                _load(lease, world, file)
        except WorldError as error:
            message = f"{shown(file)}: {error}"
            if "\u00a0" in str(error):  # It looks like a space, so the engine's message would make no sense.
                message += "\n  The quoted text holds a no-break space. Type a plain one in its place."
            raise type(error)(message) from None


def _load(lease: Lease, world: World, file: Path) -> None:
    """A plugin's kind may open files by itself, past their copies. What it read must then be what they hold."""
    inputs = lease.contract.inputs
    with inputs.in_use() as opened:
        included = lease.stores[world.name].load(file)
    lease.also_read += included
    for path in (file, *included):
        if path not in opened and inputs.has_changed(path):
            raise _Problem(f"{shown(path)} changed during the run. Run again.")


def _rows(lease: Lease, world: World, step: Step, place: Place) -> None:
    for name, source in (step.rows or {}).items():
        table = world.table(name)
        try:
            with reading_as(step.encoding):
                rows = seed_rows(table, source, place)
            lease.stores[world.name].insert(table.name, rows)
        except WorldError as error:
            file_or_table = source if isinstance(source, str) else name
            raise type(error)(f"{file_or_table}: {error}") from None


def _run(lease: Lease, world: World, step: Step, place: Place) -> None:
    lease.start()
    channel = lease.programs.spawn("command", ["/bin/sh", "-c", f"exec >&2\n{step.run}"])
    _, ended = run_command(lease.slot.link, channel, "", deadline(lease.limits.build_time, "limits.build_time"))
    if ended.code:
        raise _Problem(f"`{step.run}` ended with status {ended.code}\n" + "\n".join(ended.log.splitlines()[-15:]))


def _entry(lease: Lease, world: World, step: Step, place: Place) -> Any:
    limit = deadline(lease.limits.build_time, "limits.build_time")
    lease.start()
    reply = lease.programs.ask(limit, "step", entry=step.entry, args=jsonable(step.args), inject=jsonable(step.inject))
    if "result" not in reply:
        raise _Problem(f"{step.entry}: {reply.get('unreachable') or describe_exception(reply)}")
    return reply["result"]


def _python(lease: Lease, world: World, step: Step, place: Place) -> Any:
    function = PythonFunction(place.file.parent, step.python or "")
    limit = deadline(lease.limits.build_time, "limits.build_time")
    try:
        return bounded(lambda handle: function.load()(handle), world, limit, lease.require_running)
    except (WorldUnavailable, OverLimit):
        raise
    except (Exception, SystemExit) as error:
        raise _Problem(f"{step.python}: {function.explain(error)}") from None


def _call(lease: Lease, world: World, step: Step, place: Place) -> Any:
    complaint = lease.tools.unknown(step.call or "")
    if complaint:
        raise _Problem(complaint)
    call = lease.call(step.call or "", step.args)
    if call.status == "ok" and step.expect == "refused":
        raise _Problem(f"{call} should have been refused, but gave {show(call.result)}")
    if call.status != step.expect:
        verb = {"refused": "was refused", "crashed": "crashed", "timeout": "timed out"}[call.status]
        hint = "\nIf that is the point of the step, add `expect: refused` to it." if call.status == "refused" else ""
        raise _Problem(f"{call} {verb}: {call.detail}{hint}")
    return call.result


_ACTIONS: dict[str, Callable[[Lease, World, Step, Place], Any]] = {
    "sql": _sql,
    "file": _file,
    "rows": _rows,
    "run": _run,
    "entry": _entry,
    "python": _python,
    "call": _call,
}
