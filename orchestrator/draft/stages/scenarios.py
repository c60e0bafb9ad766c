"""`orch draft scenarios`: keep only the scenarios that pass the strict proof and test something new.

The stored proposal maps each name to `{"scenario": …, "credit": …}`, or to None once the model has removed it.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orchestrator.contract.load import Contract
from orchestrator.contract.scenario import FOLDER, load_scenarios, scenario_files
from orchestrator.contract.schema import SCHEMAS
from orchestrator.errors import BuildError, Exit, InputError
from orchestrator.gate import run_gate
from orchestrator.grading.proof import prove
from orchestrator.wording import count, show

from ..actions import Action, Arguments, Rejected
from ..allowlist import SCENARIO
from ..changes import FileChange, current_text
from ..editing import as_yaml
from ..results import Covered, Drafted, Dropped
from .base import COMMON_BRIEF, Stage, StageContext, describe_probes, failed_probes, quote_lines
from .coverage import ProvedScenario, coverage
from .exploring import describe_tables, describe_tools, exploring_actions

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
_SUBFOLDER = "drafted"
_KEY_ORDER = ("instruction", "tags", "rules", "setup", "ready", "solution", "alternatives", "checks")
_MAX_AT_ONCE = 25
_MAX_LISTED = 200


class Submit(Arguments):
    """Prove scenarios, and keep those that hold. One with the name of an earlier one replaces it; null removes it."""

    scenarios: dict[str, dict[str, Any] | None]
    """By a short name such as refund-too-late."""


class ScenariosStage(Stage):
    brief = COMMON_BRIEF + _BRIEF

    def __init__(self, context: StageContext, contract: Contract, model_name: str) -> None:
        super().__init__(context, contract, model_name)
        self._release_edited_files()
        self._users_files = {
            name: path
            for name, path in scenario_files(context.repo).items()
            if self._relative(path) not in self.saved.written
        }
        self._testbed = self.open_testbed(context.stack)
        users_scenarios = []
        for name, path in self._users_files.items():
            users_scenarios += load_scenarios(name, path, self._testbed.contract)

        self._probes = run_gate(self._testbed)
        failed = failed_probes(self._probes)
        if failed:
            raise BuildError(
                "the gate fails, so no scenario can be proved. See `orch provision`, or try `orch draft world`.\n"
                + describe_probes(failed, 5)
            )

        proofs = self._testbed.each(lambda scenario: prove(self._testbed, scenario, False), users_scenarios, "proving")
        self._users_proved = [ProvedScenario.of(proved) for proved in proofs if proved.report.proof == "proved"]
        self._kept: dict[str, ProvedScenario] = {}
        self._dropped: dict[str, str] = {}
        """The reason why each was not kept."""
        self._resume()

    def _release_edited_files(self) -> None:
        """Forget each file that was edited or deleted after it was written. It is the user's, and is left alone."""
        saved = self.saved
        edited = {file for file, text in saved.written.items() if current_text(self.context.repo / file) != text}
        saved.written = {file: text for file, text in saved.written.items() if file not in edited}
        saved.proposal = {
            name: entry for name, entry in saved.proposal.items() if self._relative(self._path(name)) not in edited
        }

    def _resume(self) -> None:
        earlier = self.saved.proposal
        self.saved.proposal = {}
        self._keep_proved({name: entry["scenario"] for name, entry in earlier.items() if entry})
        # An entry keeps the credit that it had. One that is on disk already stays, even if it is no longer proved.
        for name, entry in earlier.items():
            is_on_disk = self._relative(self._path(name)) in self.saved.written
            if entry is None or name in self._kept or is_on_disk:
                self.saved.proposal[name] = entry

    def _path(self, name: str) -> Path:
        return self.context.repo / FOLDER / _SUBFOLDER / f"{name}.yaml"

    def _relative(self, path: Path) -> str:
        return path.relative_to(self.context.repo).as_posix()

    def _all_proved(self) -> list[ProvedScenario]:
        return [*self._users_proved, *self._kept.values()]

    def _coverage(self) -> list[Covered]:
        return list(coverage(self._testbed, self._probes, self._all_proved()))

    @property
    def tool_count(self) -> int:
        return len(self._testbed.toolbox.found)

    def situation(self) -> str:
        parts = [describe_tables(self._testbed), describe_tools(self._testbed)]
        goals = {name: goal.raw for name, goal in self._testbed.contract.file.goals.items()}
        if goals:
            parts.append(f'Goals, for a check {{"goal": NAME}}: {show(goals, 4000)}')
        known = []
        for scenario in self._all_proved()[:_MAX_LISTED]:
            calls = [str(call) for call in scenario.calls]
            known.append(f"  {scenario.name}: {show(calls, 240)}")
        if known:
            parts.append("\n".join(["Scenarios that there are:", *known]))
        parts.append(self.outstanding() or "All is covered.")
        return "\n\n".join(part for part in parts if part)

    def actions(self) -> list[Action[Any]]:
        return [
            *self.files.actions(),
            *exploring_actions(lambda: self._testbed),
            Action("submit", Submit, self._submit),
        ]

    def outstanding(self) -> str:
        lacking = [f"{covered.what} {covered.name}" for covered in self._coverage() if not covered.scenarios]
        if not lacking:
            return ""
        return f"Not covered: {'; '.join(lacking)}"

    def result(self) -> Drafted:
        dropped = [Dropped(name, reason) for name, reason in self._dropped.items()]
        drafted = Drafted(dropped=dropped, coverage=self._coverage())
        for name, entry in self.saved.proposal.items():
            path = self._path(name)
            before = self.saved.written.get(self._relative(path))
            after = None
            if entry:
                after = _file_text(entry["scenario"], entry["credit"])
            if before != after:
                drafted.changes.append(FileChange(path, before, after))
        if self.outstanding() and not self._kept and not drafted.changes:
            drafted.status = Exit.NOT_PROVED
            drafted.error = "the model wrote no scenario that is proved and new"
        return drafted

    def _submit(self, submission: Submit) -> str:
        if not 0 < len(submission.scenarios) <= _MAX_AT_ONCE:
            raise Rejected(f"give 1 to {_MAX_AT_ONCE} scenarios at a time")
        submitted = {name.removeprefix(f"{_SUBFOLDER}/"): data for name, data in submission.scenarios.items()}
        problems = []
        to_prove = {}
        for name, data in submitted.items():
            if data is not None:
                to_prove[name] = data
            elif self.saved.proposal.get(name):
                self._kept.pop(name, None)
                self.saved.proposal[name] = None
            else:
                problems.append(f"{name}: you have drafted none of this name, and the user's own stay")
        problems += self._keep_proved(to_prove)

        taken = len(submitted) - len(problems)
        if not taken:
            raise Rejected("\n".join(problems))
        summary = f"Took {taken} of {len(submitted)}; the draft has {count(len(self._kept), 'scenario')}."
        return "\n".join([summary, *problems, self.outstanding() or "All is covered."])

    def _keep_proved(self, scenarios: Mapping[str, dict[str, Any]]) -> list[str]:
        """Keep each scenario that is proved and new, and return a line about each of the others."""
        outcomes = self._testbed.each(lambda name: self._prove(name, scenarios[name]), scenarios, "proving")
        problems = []
        for name, outcome in zip(scenarios, outcomes, strict=True):
            if isinstance(outcome, ProvedScenario):
                original = self._repeated_by(name, outcome)
                if original is None:
                    self._kept[name] = outcome
                    self._dropped.pop(name, None)
                    self.saved.proposal[name] = {"scenario": scenarios[name], "credit": self.credit}
                    continue
                outcome = f"duplicate: it tests what {original.name} does"
            if name not in self._kept:  # otherwise its earlier version stays
                self._dropped[name] = outcome
            problems.append(f"{name}: not kept. {outcome}")
        return problems

    def _repeated_by(self, name: str, scenario: ProvedScenario) -> ProvedScenario | None:
        """Return the scenario that this one repeats, if there is any but the one that it replaces."""
        for other in self._all_proved():
            if other is not self._kept.get(name) and scenario.repeats(other):
                return other
        return None

    def _prove(self, name: str, data: dict[str, Any]) -> ProvedScenario | str:
        """Return the proved scenario, or else why it is not proved."""
        path = self._path(name)
        contract = self._testbed.contract
        text = ""
        try:
            self._require_usable_name(name)
            SCENARIO(data, "")
            text = _file_text(data, self.credit)
            loaded = load_scenarios(f"{_SUBFOLDER}/{name}", path, contract, text)[0]
            proved = prove(self._testbed, loaded, strict=True)
        except (Rejected, InputError) as problem:
            return quote_lines(str(problem), path, text)

        report = proved.report
        if report.proof != "proved":
            return quote_lines("\n".join([f"{report.proof}: {report.detail}", *report.weak]), path, text)
        scenario = ProvedScenario.of(proved)
        for rule_name in scenario.rules:
            rule = contract.file.rules[rule_name]
            if not scenario.bears_on(rule):
                return f"it names the rule {rule_name}, but neither calls nor checks {rule.tool}"
        return scenario

    def _require_usable_name(self, name: str) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", name):
            raise Rejected("a name has up to 60 lower-case letters, digits, - and _")
        if f"{_SUBFOLDER}/{name}" in self._users_files:
            raise Rejected("the user has a scenario of this name. Choose another.")


def _file_text(data: Mapping[str, Any], credit: str) -> str:
    header = (
        f"yaml-language-server: $schema=../../{SCHEMAS}/scenario.json\n"
        f"This was {credit}.\nIt is proved, but only you can say whether its solution is the right behaviour."
    )
    ordered = {}
    for key in _KEY_ORDER:
        # An empty solution means something: the agent should do nothing.
        if key in data and (data[key] or key == "solution"):
            ordered[key] = data[key]
    return as_yaml(ordered, header)
