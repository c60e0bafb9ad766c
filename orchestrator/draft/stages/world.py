"""`orch draft world`: rows, examples, sequences and goals, until the gate passes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from orchestrator.contract.checks import waits
from orchestrator.errors import BuildError, Exit, InputError
from orchestrator.gate import fix_without_waiver
from orchestrator.grading.checking import run_check
from orchestrator.grading.entries import CheckEntry
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.lease.steps import StepFailed, run_steps
from orchestrator.project.gating import gate
from orchestrator.project.workspace import Workspace
from orchestrator.records.results import Probe, Trial
from orchestrator.wording import count, show

from .. import permits
from ..actions import Action, Arguments, MissingSeam, Rejected
from ..changes import current_text
from ..editing import edited
from ..results import Drafted
from . import looking
from .additions import Additions
from .base import GROUND, Stage, failures, told, with_lines

_BRIEF = """
Make the baseline rich enough to test the agent, and make orch's gate pass. The gate calls each real tool: each must \
succeed at least once, and your sequences must go as you declare them.
- rows: realistic, made-up rows for the tables that exist, enough for each tool to succeed and for each rule to be \
both kept and broken. They are added to the repo's own rows, which stay as they are, so use new keys, and give \
every key yourself, also a generated one. For a date that must stay recent or in the future, write \
"${today-3d}" or "${now+2h}".
- examples: for each tool, arguments with which it succeeds on the baseline.
- requires: only for a tool that works after another call, such as one that identifies the customer.
- sequences: a few calls in a row with their end state, such as {"calls": [{"call": "refund", "args": {"id": 1}}, \
{"call": "refund", "args": {"id": 1}, "expect": "refused"}], "state": {"refunds.count": 1}}.
- goals: checks that many scenarios could share, such as {"inserted": "refunds", "count": 1} or \
{"query": "SELECT count(*) FROM accounts WHERE balance < 0", "equals": 0}.
You cannot change a schema, a tool or a probe. If a tool has a real defect, say so and stop."""
_LIMITS = "You can add rows, examples, requires, sequences and goals: never a schema, a tool or a waiver."


class Submit(Arguments):
    """Add to the draft, and run the gate. An entry replaces your earlier one of that name, and null removes it.

    If the answer is Rejected, none of the submission is kept: send all of it again.
    """

    rows: dict[str, list[dict[str, Any]] | None] = {}
    """For each table, all the rows that you add to it. With several worlds, name it as WORLD:TABLE."""
    examples: dict[str, dict[str, Any] | None] = {}
    """By tool."""
    requires: dict[str, list[dict[str, Any]] | None] = {}
    """By tool: the calls that come first, each as {call, args}."""
    sequences: dict[str, dict[str, Any] | None] = {}
    """By name."""
    goals: dict[str, dict[str, Any] | None] = {}
    """By name."""


_PERMIT = permits.keys(
    *("rows", "examples"),
    requires=permits.named(permits.each(permits.CALL)),
    sequences=permits.named(permits.SEQUENCE),
    goals=permits.named(permits.CHECK),
)


def _seams(testbed: SandboxTestbed, probes: Sequence[Probe], tried: bool) -> Iterator[str]:
    """What no rows can mend. Until examples have been `tried`, a tool may only seem not to use its world."""
    worlds = testbed.contract.file.worlds
    if not worlds:
        yield "worlds: the contract has none, so there is no store to add rows to"
    if not testbed.toolbox.found:
        yield "tools: the contract has none"
    for name, world in worlds.items():
        if not (testbed.worlds.counts[name] or world.kind.serves_tools) and any(
            f":{name}:" in one.id for one in probes
        ):
            yield f"worlds.{name}.build: it makes no table. Name the repo's schema or migrations there"
    for probe in probes:
        if probe.id.endswith(":reach") or probe.code == "needs_world":
            yield f"tools.{probe.tool}: {probe.detail}\n{fix_without_waiver(probe)}"
        elif tried and probe.code == "wrong_store":
            yield f"worlds.{probe.id.split(':')[1]}.env: the world {probe.detail}\n{probe.fix}"
        elif probe.suite == "canary" and not probe.id.endswith(":binding"):
            yield f"{probe.id}: {probe.detail}"


class WorldStage(Stage):
    brief = GROUND + _BRIEF

    def begin(self) -> None:
        self._base = self.base_contract(lambda: current_text(self.path) or "")
        self._own = self._testbed = self.open(self.desk.stack, self._base)
        self._additions = Additions(self._own)
        self._drafted = self.desk.stack.enter_context(ExitStack())
        self._text, self._failed = self._base, self._gate(self._own)
        self._stop_at_seams()
        earlier, self.saved.proposal = self.saved.proposal, {}
        if earlier:
            try:
                self._submit(Submit.model_validate(earlier))
            except Rejected as stale:
                self.desk.reporter.note(f"What was drafted before no longer holds, and is left out: {stale}")
                self.saved.ended = ""

    def _gate(self, testbed: SandboxTestbed) -> list[Probe]:
        return failures(gate(testbed).probes)

    def _stop_at_seams(self) -> None:
        if seams := list(_seams(self._testbed, self._failed, bool(self.saved.proposal.get("examples")))):
            raise MissingSeam(
                "a model cannot mend this, as a seam is missing. Add it to orch.yaml:\n" + "\n".join(seams)
            )

    def _require_own_rows_kept(self, text: str) -> None:
        """A kind may overwrite a row whose key is taken, and a trigger may touch any."""
        worlds = Workspace(self.desk.repo, self.desk.sandbox, text=text).contract.file.worlds
        with self._own.lease() as lease:
            try:
                for name in lease.contract.order:
                    run_steps(lease, worlds[name].keys.build[len(lease.contract.file.worlds[name].keys.build) :], name)
                touched = [str(change) for change in lease.changes() if change.op != "insert"]
            except StepFailed as failure:
                touched, problem = [], re.sub(r"^\S+:\d+: ", "", str(failure))
            else:
                problem = "these rows would change the repo's own:\n" + "\n".join(touched[:5]) if touched else ""
        if problem:
            raise Rejected(f"rows: {problem}")

    def _require_sound_goals(self, testbed: SandboxTestbed, names: Sequence[str]) -> None:
        with testbed.lease() as lease:
            nobody = Trial(scenario="", agent="", number=1)
            goals = {name: testbed.contract.file.goals[name] for name in names}
            # Only a trial has a model to ask, or an agent whose late effects can be watched.
            goals = {
                name: goal
                for name, goal in goals.items()
                if not (waits(goal.preview) or CheckEntry.of(lease.contract, goal).preview.needs_model)
            }
            results = {name: run_check(lease, goal, nobody, lease.scope) for name, goal in goals.items()}
        if broken := [f"goals.{name}: {one.detail}" for name, one in results.items() if one.status == "broken"]:
            raise InputError("\n".join(broken))

    def _submit(self, given: Submit) -> str:
        _PERMIT(new := given.model_dump(), "")
        new["rows"] = {":".join(self._additions.table(name)): rows or None for name, rows in given.rows.items()}
        merged = {part: {**self.saved.proposal.get(part, {}), **entries} for part, entries in new.items()}
        proposal = {
            part: {name: one for name, one in entries.items() if one is not None} for part, entries in merged.items()
        }
        text = edited(self._base, self._additions.patch(proposal), self.credit)
        with ExitStack() as stack:
            try:
                self._require_own_rows_kept(text)
                testbed = self.open(stack, text)
                self._require_sound_goals(testbed, list(proposal["goals"]))
                failed = self._gate(testbed)
            except (InputError, BuildError) as error:
                raise Rejected(with_lines(str(error), self.path, text)) from None
            self._drafted.close()
            self._drafted.push(stack.pop_all())
        self._testbed, self._text, self._failed, self.saved.proposal = testbed, text, failed, proposal
        self._stop_at_seams()
        rows = count(sum(map(len, proposal["rows"].values())), "row")
        return f"Kept, with {rows}. " + (self._failing() or f"The gate passes.\n{self.outstanding()}").strip()

    def _failing(self) -> str:
        text = with_lines(told(self._failed), self.path, self._text)
        return f"The gate fails on {count(len(self._failed), 'probe')}:\n{text}" if self._failed else ""

    def outstanding(self) -> str:
        return self._failing() or "Nothing is submitted yet." * (not self.saved.proposal)

    def situation(self) -> str:
        drafted = f"Your draft so far: {show(self.saved.proposal, 20_000)}" * bool(self.saved.proposal)
        parts = [
            looking.tables(self._testbed),
            looking.tools(self._testbed),
            drafted,
            self._failing() or "The gate passes.",
        ]
        return "\n\n".join(filter(None, parts))

    def actions(self) -> list[Action[Any]]:
        return [
            *self.files.actions(),
            *looking.looking(lambda: self._testbed),
            Action("submit", Submit, self._submit, _LIMITS),
        ]

    def result(self) -> Drafted:
        if not self._failed:
            return Drafted(self.contract_change(self._text))
        fixes = "\n".join(f"{one.id}: {one.detail}\n{one.fix}".strip() for one in self._failed[:10])
        error = f"the gate still fails, so nothing is offered. The draft is kept for when these are mended:\n{fixes}"
        return Drafted(status=Exit.NOT_PROVED, error=error)
