"""`orch draft contract`: start from discovery or from the user's contract, and settle what the source left open."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from orchestrator.contract.load import Contract
from orchestrator.discover.writing import render
from orchestrator.errors import Exit
from orchestrator.gate import run_gate
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.project.first_contract import discovered
from orchestrator.records.results import Probe
from orchestrator.registry import installed
from orchestrator.wording import count

from ..actions import Action, Rejected
from ..contract_allowlist import ContractAllowlist
from ..editing import edited
from ..repo_files import ListFiles
from ..results import Drafted
from .base import COMMON_BRIEF, Stage, StageContext, describe_probes, failed_probes
from .contract_actions import BRIEF, AskUser, Cited, Settled, StatedRule, Submit
from .exploring import describe_tools
from .source_checks import agent_problem, argument_problems

_FEWEST_TOOLS_ASSUMED = 5


class _Proposal(BaseModel):
    """What the stage has accepted, as the draft stores it."""

    patches: list[dict[str, Any]] = []
    settled: dict[str, str] = {}
    """The answer to each question."""
    unanswered: list[str] = []
    """Questions that were put to the user in vain. Those that the contract lacks are added to it."""
    answers: list[str] = []
    """What the user answered, which the model may then quote."""


@dataclass(frozen=True)
class _Inspection:
    """What a contract comes to in the sandbox."""

    tool_count: int
    build_error: str = ""
    tools_text: str = ""
    unreachable: dict[str, str] = field(default_factory=dict)
    """The reason for each `tools.NAME` and `agents.NAME` that cannot be loaded."""
    failed: list[Probe] = field(default_factory=list)


class ContractStage(Stage):
    brief = COMMON_BRIEF + BRIEF

    @classmethod
    def first_contract(cls, context: StageContext) -> Contract:
        text = context.base_contract(lambda: render(discovered(context.repo, context.reporter)))
        return context.workspace(text).contract

    def __init__(self, context: StageContext, contract: Contract, model_name: str) -> None:
        super().__init__(context, contract, model_name)
        assert self.saved.base is not None, "first_contract sets it"
        self._text = self.saved.base
        self._proposal = _Proposal.model_validate(self.saved.proposal)
        self._questions = [question.model_dump(exclude_defaults=True) for question in contract.file.open_questions]
        try:
            _, self._inspection = self._try_contract(self._text)
        except Rejected as problem:
            self._inspection = _Inspection(len(contract.file.tools), build_error=str(problem))
        self._resume()

    def _resume(self) -> None:
        earlier = self._proposal.patches
        self._proposal.patches = []
        try:
            self._apply(earlier)
        except Rejected as reason:
            self.discard_stale(reason)
            self._proposal.settled = {}
        self._store_proposal()

    def _store_proposal(self) -> None:
        self.saved.proposal = self._proposal.model_dump()

    @property
    def tool_count(self) -> int:
        return max(self._inspection.tool_count, _FEWEST_TOOLS_ASSUMED)  # discovery may have found none of them

    def situation(self) -> str:
        contract_text = edited(self._text, {"open_questions": None})
        parts = [
            f"orch.yaml:\n{contract_text}",
            self._inspection.tools_text,
            f"Installed kinds: {', '.join(installed().kinds)}",
            f"Files:\n{self.files.list_files(ListFiles())}",
            self._describe_state(),
        ]
        return "\n\n".join(parts)

    def actions(self) -> list[Action[Any]]:
        return [
            *self.files.actions(),
            Action("ask_user", AskUser, self._ask_user),
            Action("submit", Submit, self._submit),
        ]

    def outstanding(self) -> str:
        lines = self._why_unusable()
        dealt_with = {*self._proposal.settled, *self._proposal.unanswered}
        for number, question in enumerate(self._questions, 1):
            if question["question"] not in dealt_with:
                lines.append(f"Open question {number}: {' '.join(question.values())}")
        if not self.contract.file.agents and not self._questions:
            lines.append("The contract has no agent.")
        if not self.contract.file.rules:
            lines.append("No rule is recorded.")
        return "\n".join(lines)

    def result(self) -> Drafted:
        open_questions = self._open_questions()
        drafted = Drafted(open_questions=open_questions)
        drafted.notes = [f"Settled: {question}\n  {answer}" for question, answer in self._proposal.settled.items()]

        has_worked = self._proposal.patches or self._proposal.settled or self.saved.ended == "finished"
        if has_worked and self._inspection.tool_count:
            patch = {}
            if open_questions != self._questions:
                patch["open_questions"] = open_questions or None
            drafted.changes = self.contract_change(edited(self._text, patch, self.credit))

        problems = self._why_unusable()
        if problems:
            drafted.status = Exit.NOT_PROVED
            drafted.error = "\n".join(problems)
        return drafted

    def _why_unusable(self) -> list[str]:
        inspection = self._inspection
        if inspection.build_error:
            return [f"The contract does not build:\n{inspection.build_error}"]
        if not inspection.tool_count:
            return ["The contract has no tool."]
        return [f"{place} cannot be reached: {problem}" for place, problem in inspection.unreachable.items()]

    def _describe_state(self) -> str:
        parts = [self.outstanding()]
        failed = [probe for probe in self._inspection.failed if not probe.id.endswith(":reach")]
        if failed:
            parts.append("These probes fail. Rows and examples are a later step, but a wrong world is yours:")
            parts.append(describe_probes(failed))
        return "\n".join(part for part in parts if part)

    # Submissions

    def _submit(self, submission: Submit) -> str:
        current = self.contract.raw
        patch = _only_differences(_in_long_form(submission.contract, current), current)
        ContractAllowlist(self.context.repo, self.files, current).check(patch)
        settled = {self._question(entry.number): self._cited_answer(entry) for entry in submission.settled}
        if submission.rules:
            patch["rules"] = {name: self._rule_patch(name, rule) for name, rule in submission.rules.items()}

        self._apply([patch])
        self._proposal.settled |= settled
        self._store_proposal()

        tools = count(self._inspection.tool_count, "tool")
        rules = count(len(self.contract.file.rules), "rule")
        questions = count(len(self._open_questions()), "open question")
        return f"Accepted: {tools}, {rules}, {questions}.\n{self._describe_state()}"

    def _apply(self, patches: list[dict[str, Any]]) -> None:
        """Keep the patches if all that they say holds. Otherwise raise `Rejected`, and keep none."""
        text = self._text
        for patch in patches:
            text = edited(text, patch, self.credit)
        if text == self._text:
            return

        contract, inspection = self._try_contract(text)
        problems: list[str] = []
        for patch in patches:
            problems += self._reach_problems(patch, inspection)
            problems += self._tool_problems(patch, inspection)
        if problems:
            raise Rejected("\n".join(dict.fromkeys(problems)))

        self._text = text
        self._inspection = inspection
        self.contract = contract
        self._proposal.patches += patches

    def _try_contract(self, text: str) -> tuple[Contract, _Inspection]:
        with self.rejecting_errors(text), ExitStack() as stack:
            testbed = self.open_testbed(stack, text)
            return testbed.contract, self._inspect(testbed)

    def _inspect(self, testbed: SandboxTestbed) -> _Inspection:
        tools_text = describe_tools(testbed)
        failed = failed_probes(run_gate(testbed))
        problems = {}
        for name, tool in testbed.toolbox.found.items():
            problems[f"tools.{name}"] = tool.get("unreachable", "")
        for name, agent in testbed.contract.file.agents.items():
            if not agent.external:
                problems[f"agents.{name}"] = agent_problem(testbed, name, self.files)
        unreachable = {place: problem for place, problem in problems.items() if problem}
        return _Inspection(len(testbed.toolbox.found), tools_text=tools_text, unreachable=unreachable, failed=failed)

    def _reach_problems(self, patch: Mapping[str, Any], after: _Inspection) -> Iterator[str]:
        """Yield what cannot be reached, if the patch names it or it could be reached before."""
        named = set()
        for section in ("tools", "agents"):
            named |= {f"{section}.{name}" for name in patch.get(section) or {}}
        before = self._inspection
        for place, problem in after.unreachable.items():
            is_new_problem = place not in before.unreachable and not before.build_error
            if place in named or is_new_problem:
                yield f"{place} cannot be reached: {problem}"

    def _tool_problems(self, patch: Mapping[str, Any], after: _Inspection) -> Iterator[str]:
        """Yield each claim about a tool's `arguments` or `writes` that the source or the gate contradicts."""
        tools = [*(patch.get("tools") or {}).items(), ("*", patch.get("tool_defaults"))]
        for name, keys in tools:
            if not keys:
                continue
            yield from argument_problems(name, keys.get("arguments") or {}, self.files)
            if "writes" in keys:
                for probe in after.failed:
                    if probe.id.endswith(":writes") and name in ("*", probe.tool):
                        yield describe_probes([probe])

    def _rule_patch(self, name: str, rule: StatedRule | None) -> dict[str, Any] | None:
        if rule is None:
            return None
        if rule.refusal and not any(self.files.hits(rule.refusal)):
            raise Rejected(
                f"rules.{name}.refusal: the source nowhere says {rule.refusal!r}. Give its fixed words only."
            )
        keys = {"says": rule.says, "tool": rule.tool, "refusal": rule.refusal, "where": self._find_quote(rule)}
        return {key: value or None for key, value in keys.items()}

    def _find_quote(self, cited: Cited) -> str:
        """Return the file and line of a quotation, or nothing if it is the user's. Raises if it is made up."""
        if cited.file:
            return self.files.locate(cited.file, cited.quote)
        users_words = "\n".join([self.saved.said, *self._proposal.answers])
        quote = cited.quote.strip()
        if not quote or quote.casefold() not in users_words.casefold():
            raise Rejected(f"the user did not say {cited.quote!r}. Give the `file` that does, or use ask_user.")
        return ""

    # Questions

    def _question(self, number: int) -> str:
        if not 0 < number <= len(self._questions):
            raise Rejected(f"there is no open question {number}")
        return str(self._questions[number - 1]["question"])

    def _cited_answer(self, settled: Settled) -> str:
        where = self._find_quote(settled)
        return f"{settled.answer} ({where})" if where else settled.answer

    def _ask_user(self, asked: AskUser) -> str:
        question = asked.question
        if asked.number:
            question = self._question(asked.number)
        answer = self.context.ask(asked.question) if self.context.ask else ""
        if answer:
            self._proposal.answers.append(answer)
        elif question not in self._proposal.unanswered:
            self._proposal.unanswered.append(question)
        self._store_proposal()
        if answer:
            return f"The user says: {answer}"
        return "No answer. It stays under open_questions: leave it, and go on."

    def _open_questions(self) -> list[dict[str, str]]:
        """Return the contract's questions and the model's unanswered ones, without those that are settled."""
        questions = list(self._questions)
        known = {question["question"] for question in questions}
        for text in self._proposal.unanswered:
            if text not in known:
                questions.append({"question": text.replace("${", "$${")})
        return [question for question in questions if question["question"] not in self._proposal.settled]


def _in_long_form(patch: Mapping[str, Any], current: Mapping[str, Any]) -> dict[str, Any]:
    """Write each `NAME: "module:function"` as a mapping, and drop it if the contract has just that in short form."""
    expanded = dict(patch)
    for section in ("tools", "agents"):
        if not isinstance(patch.get(section), dict):
            continue
        current_entries = current.get(section) or {}
        expanded[section] = {}
        for name, entry in patch[section].items():
            if isinstance(entry, str):
                entry = {"entry": entry}
            if entry != {"entry": current_entries.get(name)}:
                expanded[section][name] = entry
    return expanded


def _only_differences(patch: Any, current: Any) -> Any:
    """Return a patch without what the contract says already, as a model repeats what it was shown."""
    if not isinstance(patch, Mapping) or not isinstance(current, Mapping):
        return patch
    differences = {}
    for key, value in patch.items():
        if value == current.get(key):
            continue
        difference = _only_differences(value, current.get(key))
        if difference != {} or key not in current:
            differences[key] = difference
    return differences
