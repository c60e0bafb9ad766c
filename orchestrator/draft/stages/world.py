"""`orch draft world`: add rows, examples, sequences and goals until the gate passes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from orchestrator.contract.checks import waits
from orchestrator.contract.load import Contract
from orchestrator.errors import Exit, InputError
from orchestrator.gate import fix_without_waiver
from orchestrator.grading.checking import run_check
from orchestrator.grading.entries import CheckEntry
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.lease.steps import StepFailed, run_steps
from orchestrator.project.gating import gate
from orchestrator.records.results import Probe, Trial
from orchestrator.wording import count, show

from ..actions import Action, Arguments, MissingSeam, Rejected
from ..allowlist import CALL, CHECK, SEQUENCE, each_item, each_value, keys
from ..changes import current_text
from ..editing import edited
from ..results import Drafted
from .additions import Additions
from .base import COMMON_BRIEF, Stage, StageContext, describe_probes, failed_probes, quote_lines
from .exploring import describe_tables, describe_tools, exploring_actions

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


_check_allowed = keys(
    *("rows", "examples"),
    requires=each_value(each_item(CALL)),
    sequences=each_value(SEQUENCE),
    goals=each_value(CHECK),
)


class WorldStage(Stage):
    brief = COMMON_BRIEF + _BRIEF

    def __init__(self, context: StageContext, contract: Contract, model_name: str) -> None:
        super().__init__(context, contract, model_name)
        self._base_text = context.base_contract(lambda: current_text(self.contract_path) or "")
        self._base_testbed = self.open_testbed(context.stack, self._base_text)
        self._additions = Additions(self._base_testbed)

        # These describe the contract with the last submission that was kept.
        self._text = self._base_text
        self._testbed = self._base_testbed
        self._testbed_stack = context.stack.enter_context(ExitStack())
        self._failed = failed_probes(gate(self._testbed).probes)

        self._stop_if_seam_is_missing()
        self._resume()

    def _resume(self) -> None:
        earlier = self.saved.proposal
        self.saved.proposal = {}
        if earlier:
            try:
                self._submit(Submit.model_validate(earlier))
            except Rejected as reason:
                self.discard_stale(reason)

    def situation(self) -> str:
        parts = [describe_tables(self._testbed), describe_tools(self._testbed)]
        if self.saved.proposal:
            parts.append(f"Your draft so far: {show(self.saved.proposal, 20_000)}")
        parts.append(self._describe_gate())
        return "\n\n".join(part for part in parts if part)

    def actions(self) -> list[Action[Any]]:
        return [
            *self.files.actions(),
            *exploring_actions(lambda: self._testbed),
            Action("submit", Submit, self._submit, _LIMITS),
        ]

    def outstanding(self) -> str:
        if self._failed:
            return self._describe_gate()
        if not self.saved.proposal:
            return "Nothing is submitted yet."
        return ""

    def result(self) -> Drafted:
        if not self._failed:
            return Drafted(self.contract_change(self._text))
        fixes = "\n".join(f"{probe.id}: {probe.detail}\n{probe.fix}".strip() for probe in self._failed[:10])
        error = f"the gate still fails, so nothing is offered. The draft is kept for when these are mended:\n{fixes}"
        return Drafted(status=Exit.NOT_PROVED, error=error)

    def _describe_gate(self) -> str:
        if not self._failed:
            return "The gate passes."
        probes = quote_lines(describe_probes(self._failed), self.contract_path, self._text)
        return f"The gate fails on {count(len(self._failed), 'probe')}:\n{probes}"

    def _submit(self, submission: Submit) -> str:
        """Keep a submission if the worlds can be built with it, whether or not the gate then passes."""
        proposal = self._merged_proposal(submission)
        text = edited(self._base_text, self._additions.patch(proposal), self.credit)
        with ExitStack() as stack:
            with self.rejecting_errors(text):
                self._require_own_rows_kept(text)
                testbed = self.open_testbed(stack, text)
                _require_sound_goals(testbed, list(proposal["goals"]))
                failed = failed_probes(gate(testbed).probes)
            self._testbed_stack.close()
            self._testbed_stack.push(stack.pop_all())
        self._text = text
        self._testbed = testbed
        self._failed = failed
        self.saved.proposal = proposal

        self._stop_if_seam_is_missing()
        row_count = sum(len(rows) for rows in proposal["rows"].values())
        return f"Kept, with {count(row_count, 'row')}. {self._describe_gate().strip()}"

    def _merged_proposal(self, submission: Submit) -> dict[str, Any]:
        submitted = submission.model_dump()
        _check_allowed(submitted, "")
        # An empty list removes a table's rows, as null does.
        submitted["rows"] = {
            str(self._additions.find_table(name)): rows or None for name, rows in submission.rows.items()
        }
        proposal = {}
        for part, entries in submitted.items():
            merged = {**self.saved.proposal.get(part, {}), **entries}
            proposal[part] = {name: entry for name, entry in merged.items() if entry is not None}
        return proposal

    def _require_own_rows_kept(self, text: str) -> None:
        """Check that the new steps only insert. A kind may overwrite a row whose key is taken, as may a trigger."""
        worlds = self.context.workspace(text).contract.file.worlds
        with self._base_testbed.lease() as lease:
            try:
                for name in lease.contract.order:
                    own_steps = lease.contract.file.worlds[name].keys.build
                    run_steps(lease, worlds[name].keys.build[len(own_steps) :], name)
            except StepFailed as failure:
                without_place = re.sub(r"^\S+:\d+: ", "", str(failure))
                raise Rejected(f"rows: {without_place}") from None
            touched = [str(change) for change in lease.changes() if change.op != "insert"]
        if touched:
            raise Rejected("rows: these rows would change the repo's own:\n" + "\n".join(touched[:5]))

    def _stop_if_seam_is_missing(self) -> None:
        has_examples = bool(self.saved.proposal.get("examples"))
        missing = list(_missing_seams(self._testbed, self._failed, has_examples))
        if missing:
            raise MissingSeam(
                "a model cannot mend this, as a seam is missing. Add it to orch.yaml:\n" + "\n".join(missing)
            )


def _require_sound_goals(testbed: SandboxTestbed, names: Sequence[str]) -> None:
    """Run each goal on the baseline. It may pass or fail there, but it must not be broken."""
    empty_trial = Trial(scenario="", agent="", number=1)
    broken = []
    with testbed.lease() as lease:
        for name in names:
            goal = testbed.contract.file.goals[name]
            # Only a real trial has a model to ask, or an agent whose late effects can be watched.
            if waits(goal.preview) or CheckEntry.of(lease.contract, goal).preview.needs_model:
                continue
            result = run_check(lease, goal, empty_trial, lease.scope)
            if result.status == "broken":
                broken.append(f"goals.{name}: {result.detail}")
    if broken:
        raise InputError("\n".join(broken))


def _missing_seams(testbed: SandboxTestbed, failed: Sequence[Probe], has_examples: bool) -> Iterator[str]:
    """Yield each problem of the contract that no rows can mend."""
    worlds = testbed.contract.file.worlds
    if not worlds:
        yield "worlds: the contract has none, so there is no store to add rows to"
    if not testbed.toolbox.found:
        yield "tools: the contract has none"
    for name, world in worlds.items():
        is_empty = not testbed.worlds.counts[name] and not world.kind.serves_tools
        if is_empty and any(f":{name}:" in probe.id for probe in failed):
            yield f"worlds.{name}.build: it makes no table. Name the repo's schema or migrations there"
    for probe in failed:
        if probe.id.endswith(":reach") or probe.code == "needs_world":
            yield f"tools.{probe.tool}: {probe.detail}\n{fix_without_waiver(probe)}"
        elif probe.code == "wrong_store" and has_examples:  # without examples, a tool may only seem not to use it
            world_name = probe.id.split(":")[1]
            yield f"worlds.{world_name}.env: the world {probe.detail}\n{probe.fix}"
        elif probe.suite == "canary" and not probe.id.endswith(":binding"):
            yield f"{probe.id}: {probe.detail}"
