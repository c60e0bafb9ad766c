"""A trial's conversation as an instruction and a solution.

Its calls are made again, one by one, as only a second result shows which values of the first were chance.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestrator.contract.document import Place
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.steps import saved_names
from orchestrator.errors import InputError
from orchestrator.grading.entries import CheckEntry
from orchestrator.grading.setting_up import set_up
from orchestrator.lease.lease import Lease
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.records.data import Call
from orchestrator.records.results import Trial
from orchestrator.values import jsonable

from .references import References, paths

_MOST_FACTS = 3


@dataclass
class Retraced:
    instruction: list[Any] = field(default_factory=list)
    solution: list[dict[str, Any]] = field(default_factory=list)
    conduct: list[dict[str, Any]] = field(default_factory=list)
    """Checks on the calls and the reply, for a trial that changed nothing."""
    passed: list[Any] = field(default_factory=list)
    """The original's checks that the trial passed, as they are written."""
    notes: list[str] = field(default_factory=list)


def _real_status(call: Call) -> str | None:
    """How the tool itself ended, whatever a fault made the agent see. None if it never ran."""
    if call.fault is None or call.fault == "slow":
        return call.status
    if call.tool_status:
        return call.tool_status
    return "ok" if call.changes else None


def _free_name(tool: str, taken: set[str]) -> str:
    stem = re.sub(r"\W|^(?=\d)", "_", tool, flags=re.ASCII)
    name = next(one for number in range(1, len(taken) + 2) if (one := f"{stem}_{number}") not in taken)
    taken.add(name)
    return name


def _facts(result: Any, now: Any, trial: Trial) -> Iterator[str]:
    """What the last reply passes on from a result, and the user had not said."""
    steady = {value for _, value in paths(jsonable(now), "")}
    for _, value in paths(result, ""):
        text = str(value)
        word = re.compile(rf"(?<![\w.]){re.escape(text)}(?!\w|\.\d)")
        told = word.search(trial.reply) and not any(map(word.search, trial.messages))
        if told and value in steady and 1 < len(text) <= 40 and not re.search(r"\d{4}-\d\d-\d\d", text):
            yield text.replace("${", "$${")


def _called(step: Mapping[str, Any], call: Call) -> dict[str, Any]:
    """Without words that an agent chooses for itself, and values that are the solution's own."""
    firm = {
        name: value
        for name, value in step.get("args", {}).items()
        if isinstance(value, int | float) or (isinstance(value, str) and not re.search(r"\s|\$\{(?!today)", value))
    }
    refused = {"status": "refused"} if call.status == "refused" and not call.fault else {}
    return {"called": call.tool, **({"args": firm} if firm else {}), **refused}


def retrace(testbed: SandboxTestbed, scenario: Scenario, raw: Mapping[str, Any], trial: Trial) -> Retraced:
    references = References(scenario, raw, testbed.contract.raw, trial.messages)
    with testbed.lease(scenario.scope, scenario.limits) as lease:
        unready = set_up(lease, scenario, Trial(scenario=scenario.name, agent="solution", number=1)).unready
        retraced = Retraced() if unready else _retrace(lease, scenario, raw, trial, references)
    if unready:
        raise InputError(f"the set-up of {scenario.name} does not hold now: {unready[0].detail}")
    for step in retraced.solution:
        if step.get("save") not in references.used:
            step.pop("save", None)
    retraced.notes += [
        f"{text} is taken to be {relative}. If it is a fixed day or a weekday, change that."
        for text, relative in references.dates.items()
    ]
    return retraced


def _retrace(lease: Lease, scenario: Scenario, raw: Mapping[str, Any], trial: Trial, refer: References) -> Retraced:
    done, place = Retraced(), Place(scenario.path)
    passed = {check.digest for check in trial.checks if check.status == "passed"}
    gone = saved_names([raw.get("solution"), raw.get("alternatives")])
    for number, written in enumerate(scenario.file.checks, 1):
        if CheckEntry.of(lease.contract, written).digest not in passed:
            done.notes.append(f"The original's check {number} is left out: the trial did not pass it.")
        elif gone.keys() & re.findall(r"\$\{\s*(\w+)", repr(written.raw)):
            done.notes.append(f"The original's check {number} is left out: it uses what the old solution saved.")
        else:
            done.passed.append(written.raw)
    given = raw.get("instruction") or []
    done.instruction = list(given) if isinstance(given, list) else [given]
    said = scenario.file.instruction.resolve(lease.scope) if scenario.file.instruction else []
    from_setup = {
        name: lease.scope.values[name] for name in saved_names(raw.get("setup")) if name in lease.scope.values
    }
    for then, now in zip(trial.messages, said, strict=False):
        refer.learn_from_message(then, now, from_setup)
    if len(done.instruction) != len(said):  # one var holds several messages
        done.instruction = []
    done.instruction += refer.written(trial.messages[len(done.instruction) :])
    taken = {*lease.scope.values, *lease.contract.file.worlds, *saved_names(raw.get("others"))}
    facts: list[str] = []
    for turn, reply in enumerate(trial.replies, 1):
        for call in (one for one in trial.calls if one.turn == turn):
            status = _real_status(call)
            if status not in ("ok", "refused"):
                why = f"the fault {call.fault} kept it from running" if status is None else f"it ended as {status}"
                done.notes.append(f"{call} is left out of the solution: {why}.")
                continue
            step: dict[str, Any] = {"call": call.tool, **({"args": refer.written(call.args)} if call.args else {})}
            step |= {"expect": "refused"} if status == "refused" else {}
            step["save"] = name = _free_name(call.tool, taken)
            done.solution.append(step)
            if (check := _called(step, call)) not in done.conduct:
                done.conduct.append(check)
            if not lease.tools.unknown(call.tool):  # the proof says so
                result = lease.call(call.tool, lease.scope.expand(step.get("args", {}), place)).result
                lease.scope = lease.scope.plus({name: result})
                refer.learn(name, call.result, result)
                facts += _facts(call.result, result, trial)
        if reply.strip() or turn < len(trial.replies):  # only a reply ends a turn
            done.solution.append({"reply": refer.written(reply) if reply.strip() else "(nothing)"})
    if facts:
        done.conduct.append({"reply": {"contains": list(dict.fromkeys(facts))[:_MOST_FACTS]}})
    elif not done.conduct and trial.reply.strip():
        done.conduct.append({"reply": {"equals": done.solution[-1]["reply"]}})
        done.notes.append("With no call to check, the reply has to be the same word for word. Loosen it to `contains`.")
    return done
