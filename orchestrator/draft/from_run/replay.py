"""Turn a trial's conversation into an instruction and a solution.

The trial's calls are made again, in order, as only a second result shows which values vary between runs.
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

from .references import References, leaves

_MAX_FACTS = 3
_LONGEST_FACT = 40


@dataclass
class Replayed:
    """The parts of a scenario that come from a trial."""

    instruction: list[Any] = field(default_factory=list)
    solution: list[dict[str, Any]] = field(default_factory=list)
    conduct_checks: list[dict[str, Any]] = field(default_factory=list)
    """Checks on the calls and the reply, for a trial that changed nothing."""
    passed_checks: list[Any] = field(default_factory=list)
    """The original's checks that the trial passed, as they are written."""
    notes: list[str] = field(default_factory=list)


def replay(testbed: SandboxTestbed, scenario: Scenario, raw: Mapping[str, Any], trial: Trial) -> Replayed:
    """Replay a trial of `scenario`, whose keys as they are written are `raw`."""
    with testbed.lease(scenario.scope, scenario.limits) as lease:
        unready = set_up(lease, scenario, Trial(scenario=scenario.name, agent="solution", number=1)).unready
        if not unready:
            return _Replayer(lease, scenario, raw, trial).run()
    raise InputError(f"the set-up of {scenario.name} does not hold now: {unready[0].detail}")


class _Replayer:
    def __init__(self, lease: Lease, scenario: Scenario, raw: Mapping[str, Any], trial: Trial) -> None:
        self._lease = lease
        self._scenario = scenario
        self._raw = raw
        self._trial = trial
        self._references = References(scenario, raw, lease.contract.raw, trial.messages)
        self._taken_names = {*lease.scope.values, *lease.contract.file.worlds, *saved_names(raw.get("others"))}
        self._facts: list[str] = []
        self._replayed = Replayed()

    def run(self) -> Replayed:
        replayed = self._replayed
        self._keep_passed_checks()
        replayed.instruction = self._instruction()
        for turn, reply in enumerate(self._trial.replies, 1):
            for call in self._trial.calls:
                if call.turn == turn:
                    self._replay_call(call)
            if reply.strip():
                replayed.solution.append({"reply": self._references.rewrite(reply)})
            elif turn < len(self._trial.replies):
                replayed.solution.append({"reply": "(nothing)"})  # only a reply ends a turn
        self._add_reply_check()

        for step in replayed.solution:
            if step.get("save") not in self._references.used_names:
                step.pop("save", None)
        for day, expression in self._references.guessed_days.items():
            replayed.notes.append(f"{day} is taken to be {expression}. If it is a fixed day or a weekday, change that.")
        return replayed

    def _keep_passed_checks(self) -> None:
        notes = self._replayed.notes
        passed = {check.digest for check in self._trial.checks if check.status == "passed"}
        saved_by_old_solution = saved_names([self._raw.get("solution"), self._raw.get("alternatives")])
        for number, check in enumerate(self._scenario.file.checks, 1):
            names_used = re.findall(r"\$\{\s*(\w+)", repr(check.raw))
            if CheckEntry.of(self._lease.contract, check).digest not in passed:
                notes.append(f"The original's check {number} is left out: the trial did not pass it.")
            elif any(name in saved_by_old_solution for name in names_used):
                notes.append(f"The original's check {number} is left out: it uses what the old solution saved.")
            else:
                self._replayed.passed_checks.append(check.raw)

    def _instruction(self) -> list[Any]:
        """Return the original's messages as they are written, and then any that a simulated user added."""
        scope = self._lease.scope
        instruction = self._scenario.file.instruction
        resolved = instruction.resolve(scope) if instruction else []
        setup_names = saved_names(self._raw.get("setup"))
        saved_by_setup = {name: scope.values[name] for name in setup_names if name in scope.values}
        for in_trial, in_replay in zip(self._trial.messages, resolved, strict=False):
            self._references.learn_from_message(in_trial, in_replay, saved_by_setup)

        written = self._raw.get("instruction") or []
        if not isinstance(written, list):
            written = [written]
        if len(written) != len(resolved):  # one var holds several messages
            written = []
        return [*written, *self._references.rewrite(self._trial.messages[len(written) :])]

    def _replay_call(self, call: Call) -> None:
        status = _tools_own_status(call)
        if status not in ("ok", "refused"):
            why = f"it ended as {status}"
            if status is None:
                why = f"the fault {call.fault} kept it from running"
            self._replayed.notes.append(f"{call} is left out of the solution: {why}.")
            return

        args = self._references.rewrite(call.args or {})
        name = self._take_free_name(call.tool)
        step: dict[str, Any] = {"call": call.tool}
        if args:
            step["args"] = args
        if status == "refused":
            step["expect"] = "refused"
        step["save"] = name
        self._replayed.solution.append(step)
        check = _called_check(call, args)
        if check not in self._replayed.conduct_checks:
            self._replayed.conduct_checks.append(check)

        lease = self._lease
        if lease.tools.unknown(call.tool):
            return  # the proof will say so
        result = lease.call(call.tool, lease.scope.expand(args, Place(self._scenario.path))).result
        lease.scope = lease.scope.plus({name: result})
        self._references.learn_from_call(name, call.result, result)
        self._facts += _facts_in_reply(self._trial, call.result, result)

    def _take_free_name(self, tool: str) -> str:
        stem = re.sub(r"\W|^(?=\d)", "_", tool, flags=re.ASCII)
        number = 1
        while f"{stem}_{number}" in self._taken_names:
            number += 1
        name = f"{stem}_{number}"
        self._taken_names.add(name)
        return name

    def _add_reply_check(self) -> None:
        replayed = self._replayed
        if self._facts:
            facts = list(dict.fromkeys(self._facts))[:_MAX_FACTS]
            replayed.conduct_checks.append({"reply": {"contains": facts}})
        elif not replayed.conduct_checks and self._trial.reply.strip():
            replayed.conduct_checks.append({"reply": {"equals": replayed.solution[-1]["reply"]}})
            replayed.notes.append(
                "With no call to check, the reply has to be the same word for word. Loosen it to `contains`."
            )


def _tools_own_status(call: Call) -> str | None:
    """Return how the tool itself ended, whatever a fault made the agent see. None means that it never ran."""
    if call.fault is None or call.fault == "slow":
        return call.status
    if call.tool_status:
        return call.tool_status
    return "ok" if call.changes else None


def _called_check(call: Call, args: Mapping[str, Any]) -> dict[str, Any]:
    check: dict[str, Any] = {"called": call.tool}
    fixed_args = {name: value for name, value in args.items() if _is_same_for_any_agent(value)}
    if fixed_args:
        check["args"] = fixed_args
    if call.status == "refused" and not call.fault:
        check["status"] = "refused"
    return check


def _is_same_for_any_agent(value: Any) -> bool:
    """Return false for words that an agent chooses for itself, and for references to what the solution saved."""
    if isinstance(value, str):
        return not re.search(r"\s|\$\{(?!today)", value)
    return isinstance(value, int | float)


def _facts_in_reply(trial: Trial, in_trial: Any, in_replay: Any) -> Iterator[str]:
    """Yield the steady values of a call's result that the last reply passes on, and that the user had not said."""
    steady = {value for _, value in leaves(jsonable(in_replay), "")}
    for _, value in leaves(in_trial, ""):
        text = str(value)
        has_date = re.search(r"\d{4}-\d\d-\d\d", text)
        if value not in steady or has_date or not 1 < len(text) <= _LONGEST_FACT:
            continue
        whole_word = re.compile(rf"(?<![\w.]){re.escape(text)}(?!\w|\.\d)")
        if whole_word.search(trial.reply) and not any(whole_word.search(message) for message in trial.messages):
            yield text.replace("${", "$${")
