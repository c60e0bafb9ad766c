"""`orch draft scenarios`: only those that pass the strict proof, and test something new, are kept."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orchestrator.contract.scenario import FOLDER, load_scenarios, scenario_files
from orchestrator.contract.schema import SCHEMAS
from orchestrator.errors import BuildError, Exit, InputError
from orchestrator.gate import run_gate
from orchestrator.grading.proof import prove
from orchestrator.wording import count, show

from ..actions import Action, Arguments, Rejected
from ..changes import FileChange, current_text
from ..editing import as_yaml
from ..permits import SCENARIO
from ..results import Covered, Drafted, Dropped
from . import looking
from .base import GROUND, Stage, failures, told, with_lines
from .coverage import Witness, coverage

_BRIEF = """
Write scenarios until each tool, each rule and each refusal is covered. Submit several at a time. A scenario:
{"instruction": "Order 1001 came broken. Please refund it.",
 "setup": [{"sql": "UPDATE orders SET status = 'delivered' WHERE id = 1001"}],
 "solution": [{"call": "get_order", "args": {"order_id": 1001}, "save": "order"},
              {"call": "refund", "args": {"order_id": 1001, "cents": "${order.total}"}},
              {"reply": "I refunded 120.00."}],
 "checks": [{"reply": {"contains": "120"}}], "rules": ["the names of the rules that it tests"]}
- The instruction is what a real user would say. It must hold all that the agent cannot look up, and the exact words \
of any free text that gets stored, so that there is one right outcome. A list of instructions is a conversation, in \
which each reply ends a turn.
- The solution is what a right agent does, with the real tools. A call that must be refused has "expect": "refused".
- The agent's changes must equal the solution's, with no check from you. But a check that reads the world, such as a \
goal, switches that off, so put {"same_as_solution": true} beside one. An agent that does nothing must fail, so a \
solution that changes nothing needs checks: {"called": TOOL, "args": {…}}, {"not_called": TOOL}, or {"reply": \
{"contains" or "matches": a fact that any right answer has}}. Never demand a wording. In a conversation, \
"turn": N holds one of these to a turn, from 1.
- setup is optional: {"rows": {TABLE: [ROW]}}, {"call": …} or {"sql": an INSERT, UPDATE or DELETE}. For dates write \
"${today-40d}".
orch proves each: the solution must work and pass, while doing nothing and near misses must fail."""
_HOME = "drafted"
_MOST_AT_ONCE = 25


class Submit(Arguments):
    """Prove scenarios, and keep those that hold. One with the name of an earlier one replaces it; null removes it."""

    scenarios: dict[str, dict[str, Any] | None]
    """By a short name such as refund-too-late."""


class ScenariosStage(Stage):
    brief = GROUND + _BRIEF

    def _path(self, name: str) -> Path:
        return self.desk.repo / FOLDER / _HOME / f"{name}.yaml"

    def _relative(self, name: str) -> str:
        return self._path(name).relative_to(self.desk.repo).as_posix()

    def begin(self) -> None:
        saved, repo = self.saved, self.desk.repo
        # A file that was edited or deleted after it was written is the user's, and is never touched again.
        theirs = {name for name, text in saved.written.items() if current_text(repo / name) != text}
        saved.written = {name: text for name, text in saved.written.items() if name not in theirs}
        earlier = {name: one for name, one in saved.proposal.items() if self._relative(name) not in theirs}
        self._others = {
            name: path
            for name, path in scenario_files(repo).items()
            if path.relative_to(repo).as_posix() not in saved.written
        }
        self._testbed = testbed = self.open(self.desk.stack)
        own = [one for name, path in self._others.items() for one in load_scenarios(name, path, testbed.contract)]
        self._probes = run_gate(testbed)
        if failed := failures(self._probes):
            raise BuildError(
                "the gate fails, so no scenario can be proved. See `orch provision`, or try `orch draft world`.\n"
                + told(failed, 5)
            )
        proofs = testbed.each(lambda one: prove(testbed, one, False), own, "proving")
        self._own = [Witness.of(one) for one in proofs if one.report.proof == "proved"]
        self._kept: dict[str, Witness] = {}
        self._dropped: dict[str, str] = {}
        saved.proposal = {}
        self._consider({name: one["scenario"] for name, one in earlier.items() if one})
        for name, one in earlier.items():  # as it was credited, and as it stays if it is on disk already
            if one is None or name in self._kept or self._relative(name) in saved.written:
                saved.proposal[name] = one

    def _text(self, scenario: Mapping[str, Any], credit: str) -> str:
        header = (
            f"yaml-language-server: $schema=../../{SCHEMAS}/scenario.json\n"
            f"This was {credit}.\nIt is proved, but only you can say whether its solution is the right behaviour."
        )
        order = ("instruction", "tags", "rules", "setup", "ready", "solution", "alternatives", "checks")
        given = {key: value for key, value in scenario.items() if value or key == "solution"}  # that may be empty
        return as_yaml({key: given[key] for key in order if key in given}, header)

    def _try(self, name: str, scenario: dict[str, Any]) -> Witness | str:
        """The evidence, or why there is none."""
        path, text, contract = self._path(name), "", self._testbed.contract
        try:
            if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", name):
                raise Rejected("a name has up to 60 lower-case letters, digits, - and _")
            if f"{_HOME}/{name}" in self._others:
                raise Rejected("the user has a scenario of this name. Choose another.")
            SCENARIO(scenario, "")
            text = self._text(scenario, self.credit)
            proved = prove(self._testbed, load_scenarios(f"{_HOME}/{name}", path, contract, text)[0], strict=True)
        except (Rejected, InputError) as problem:
            return with_lines(str(problem), path, text)
        if (report := proved.report).proof != "proved":
            return with_lines("\n".join([f"{report.proof}: {report.detail}", *report.weak]), path, text)
        witness = Witness.of(proved)
        for rule in witness.rules:
            if not witness.bears_on(contract.file.rules[rule]):
                return f"it names the rule {rule}, but neither calls nor checks {contract.file.rules[rule].tool}"
        return witness

    def _consider(self, given: Mapping[str, dict[str, Any]]) -> list[str]:
        lines = []
        for name, found in zip(
            given, self._testbed.each(lambda one: self._try(one, given[one]), given, "proving"), strict=True
        ):
            others = [*self._own, *(one for other, one in self._kept.items() if other != name)]
            if not isinstance(found, str) and (twin := next(filter(found.repeats, others), None)):
                found = f"duplicate: it tests what {twin.name} does"
            if isinstance(found, str):
                self._dropped |= {} if name in self._kept else {name: found}
                lines.append(f"{name}: not kept. {found}")
            else:
                self._kept[name], self.saved.proposal[name] = found, {"scenario": given[name], "credit": self.credit}
                self._dropped.pop(name, None)
        return lines

    def _submit(self, given: Submit) -> str:
        if not 0 < len(given.scenarios) <= _MOST_AT_ONCE:
            raise Rejected(f"give 1 to {_MOST_AT_ONCE} scenarios at a time")
        scenarios = {name.removeprefix(f"{_HOME}/"): one for name, one in given.scenarios.items()}
        lines = []
        for name in (name for name, one in scenarios.items() if one is None):
            if self.saved.proposal.get(name):
                self._kept.pop(name, None)
                self.saved.proposal[name] = None
            else:
                lines.append(f"{name}: you have drafted none of this name, and the user's own stay")
        lines += self._consider({name: one for name, one in scenarios.items() if one is not None})
        if len(lines) == len(scenarios):
            raise Rejected("\n".join(lines))
        kept = count(len(self._kept), "scenario")
        summary = f"Took {len(scenarios) - len(lines)} of {len(scenarios)}; the draft has {kept}."
        return "\n".join([summary, *lines, self.outstanding() or "All is covered."])

    def _coverage(self) -> list[Covered]:
        return list(coverage(self._testbed, self._probes, [*self._own, *self._kept.values()]))

    def outstanding(self) -> str:
        lacking = [f"{one.what} {one.name}" for one in self._coverage() if not one.scenarios]
        return f"Not covered: {'; '.join(lacking)}" if lacking else ""

    @property
    def size(self) -> int:
        return len(self._testbed.toolbox.found)

    def situation(self) -> str:
        known = [f"  {one.name}: {show([*map(str, one.calls)], 240)}" for one in (*self._own, *self._kept.values())]
        goals = {name: goal.raw for name, goal in self._testbed.contract.file.goals.items()}
        parts = [
            looking.tables(self._testbed),
            looking.tools(self._testbed),
            f'Goals, for a check {{"goal": NAME}}: {show(goals, 4000)}' * bool(goals),
            "\n".join(["Scenarios that there are:", *known[:200]]) * bool(known),
            self.outstanding() or "All is covered.",
        ]
        return "\n\n".join(filter(None, parts))

    def actions(self) -> list[Action[Any]]:
        return [*self.files.actions(), *looking.looking(lambda: self._testbed), Action("submit", Submit, self._submit)]

    def result(self) -> Drafted:
        drafted = Drafted(dropped=[Dropped(*one) for one in self._dropped.items()], coverage=self._coverage())
        for name, one in self.saved.proposal.items():
            before = self.saved.written.get(self._relative(name))
            after = one and self._text(one["scenario"], one["credit"])
            drafted.changes += [FileChange(self._path(name), before, after)] * (before != after)
        if self.outstanding() and not (self._kept or drafted.changes):
            drafted.status, drafted.error = Exit.NOT_PROVED, "the model wrote no scenario that is proved and new"
        return drafted
