"""`orch draft contract`: starts from discovery or the user's contract, and settles what the source left open."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from orchestrator.contract.load import Contract
from orchestrator.discover.writing import render
from orchestrator.errors import Exit
from orchestrator.gate import run_gate
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.project.first_contract import discovered
from orchestrator.project.workspace import Workspace
from orchestrator.records.results import Probe
from orchestrator.registry import installed
from orchestrator.wording import count

from ..actions import Action, Arguments, Rejected
from ..editing import edited
from ..files import ListFiles
from ..permits import contract_permit, news
from ..results import Drafted
from . import looking
from .base import GROUND, Stage, failures, told
from .resolving import agent_problem, argument_problems

_BRIEF = """
Complete the contract, orch.yaml, from the repo's source. Read the tools' code and the agent's prompt. Then:
1. Settle each open question. If the source does not settle one, use ask_user; never guess.
2. Add tools and agents that are missing, and remove any that the agent is not given.
3. Give `arguments` where the source knows more than a signature does, above all the permitted values.
4. Record each rule that the agent must keep, whether its prompt states it or a tool enforces it.

`contract` is a JSON merge patch: give only what changes, and null to remove. A list is replaced whole. Its keys:
runtime: {root: FOLDER, install: REQUIREMENTS_FILE, python: "3.12", env: {NAME: VALUE}}
vars: {NAME: VALUE}, for "${NAME}" and for factories' parameters of that name
worlds: {NAME: {kind, build: [STEP], env: {VARIABLE: "${path}" or "${url}"}}}; a STEP is {file: SQL_GLOB}, \
{rows: {TABLE: CSV_FILE}}, {entry: "module:function"} or {run: COMMAND}, always the repo's own. Of the kinds, sqlite \
takes path (a hard-coded file); postgres takes listen (a hard-coded host:port); in_process takes entry \
("module:mapping"); files takes paths; http_tool and mcp take run (a command, which may use ${port}) and uses: \
[WORLD]. Give http_tool its health (a path) and openapi (such as /openapi.json, or a file), which types its arguments.
tools: {NAME: {entry: "module:function"}}; or from: "module:factory" for a method or closure; or dispatch: \
"module:function"; or world: NAME with http: "POST /path/{id}". Also inject: {PARAMETER: "module:factory"}, \
writes: true or false, refusals: [REGEX] for refusals that are returned as plain text, and \
arguments: {NAME: {type, enum, format, pattern, minimum, maximum, description}}. tool_defaults has keys for all tools.
agents: {NAME: {entry: "module:attribute"}}, a function of the message or a framework's agent; or from: a factory of \
one; or command; or http: "POST /chat" with run: COMMAND. Also args, inject, message and reply (the fields' names).
A COMMAND is plain words with no shell syntax: python with a script or module of the repo, alembic, uvicorn \
or the like."""


class Cited(Arguments):
    quote: str
    """Exact words that show it: from `file`, or else from what the user said."""
    file: str = ""


class StatedRule(Cited):
    says: str
    """The rule, in one sentence."""
    tool: str = ""
    refusal: str = ""
    """If that tool enforces it: a few fixed words of its refusal."""


class Settled(Cited):
    number: int
    answer: str


class Submit(Arguments):
    """Change the contract. Entrypoints are loaded and quotations are looked up; if anything fails, nothing is kept."""

    contract: dict[str, Any] = {}
    rules: dict[str, StatedRule | None] = {}
    """By a short name. null removes one."""
    settled: list[Settled] = []
    """Open questions that are now answered."""


class AskUser(Arguments):
    """Ask the user what the source does not settle."""

    question: str
    number: int = 0
    """If it is one of the open questions."""


class _Proposal(BaseModel):
    patches: list[dict[str, Any]] = []
    settled: dict[str, str] = {}
    """Each question's answer."""
    unanswered: list[str] = []
    """Questions that were put to the user in vain. Those that the contract lacks are added to it."""
    answers: list[str] = []


@dataclass
class _Found:
    """What a contract comes to in the sandbox."""

    broken: str = ""
    tools: str = ""
    unreached: dict[str, str] = field(default_factory=dict)
    """Why, for each `tools.NAME` and `agents.NAME` that cannot be loaded."""
    failed: list[Probe] = field(default_factory=list)
    size: int = 0


class ContractStage(Stage):
    brief = GROUND + _BRIEF

    def first_contract(self) -> Contract:
        self._base = self.base_contract(lambda: render(discovered(self.desk.repo, self.desk.reporter)))
        self._proposal = _Proposal.model_validate(self.saved.proposal)
        return self._loaded(self._base)

    def _loaded(self, text: str) -> Contract:
        return Workspace(self.desk.repo, self.desk.sandbox, text=text).contract

    def begin(self) -> None:
        self._questions = [one.model_dump(exclude_defaults=True) for one in self.contract.file.open_questions]
        self._text, self._found = self._base, self._as_it_stands(self._base)
        patches, self._proposal.patches = self._proposal.patches, []
        try:
            self._lay(patches)
        except Rejected as stale:
            self.desk.reporter.note(f"What was drafted before no longer holds, and is left out: {stale}")
            self._proposal.settled, self.saved.ended = {}, ""
        self._keep()

    def _keep(self) -> None:
        self.saved.proposal = self._proposal.model_dump()

    def _as_it_stands(self, text: str) -> _Found:
        try:
            with self.trying(text) as testbed:
                return self._inspect(testbed)
        except Rejected as problem:
            return _Found(broken=str(problem), size=len(self.contract.file.tools))

    def _inspect(self, testbed: SandboxTestbed) -> _Found:
        found = _Found(
            tools=looking.tools(testbed), failed=failures(run_gate(testbed)), size=len(testbed.toolbox.found)
        )
        problems = {f"tools.{name}": one.get("unreachable", "") for name, one in testbed.toolbox.found.items()}
        agents = [name for name, agent in testbed.contract.file.agents.items() if not agent.external]
        problems |= {f"agents.{name}": agent_problem(testbed, name, self.files) for name in agents}
        found.unreached = {place: problem for place, problem in problems.items() if problem}
        return found

    def _lay(self, patches: list[dict[str, Any]]) -> None:
        """Keeps them only if all that they say holds."""
        text = self._text
        for patch in patches:
            text = edited(text, patch, self.credit)
        if text != self._text:
            with self.trying(text) as testbed:
                found = self._inspect(testbed)
            if problems := [problem for patch in patches for problem in self._problems(patch, found)]:
                raise Rejected("\n".join(dict.fromkeys(problems)))
            self._text, self._found, self.contract = text, found, testbed.contract
            self._proposal.patches += patches

    def _problems(self, patch: Mapping[str, Any], found: _Found) -> Iterator[str]:
        tools = {name: keys for name, keys in (patch.get("tools") or {}).items() if keys}
        named = {f"{section}.{name}" for section in ("tools", "agents") for name in patch.get(section) or {}}
        for place, problem in found.unreached.items():
            if place in named or (place not in self._found.unreached and not self._found.broken):
                yield f"{place} cannot be reached: {problem}"
        for name, keys in [*tools.items(), ("*", patch.get("tool_defaults") or {})]:
            yield from argument_problems(name, keys.get("arguments") or {}, self.files)
            for probe in found.failed if "writes" in keys else ():
                if probe.id.endswith(":writes") and name in ("*", probe.tool):
                    yield told([probe])

    def _where(self, cited: Cited) -> str:
        if cited.file:
            return self.files.locate(cited.file, cited.quote)
        heard = "\n".join([self.saved.said, *self._proposal.answers])
        if not cited.quote.strip() or cited.quote.strip().casefold() not in heard.casefold():
            raise Rejected(f"the user did not say {cited.quote!r}. Give the `file` that does, or use ask_user.")
        return ""

    def _rule(self, name: str, rule: StatedRule) -> dict[str, Any]:
        if rule.refusal and not any(self.files.hits(rule.refusal)):
            raise Rejected(
                f"rules.{name}.refusal: the source nowhere says {rule.refusal!r}. Give its fixed words only."
            )
        keys = {"says": rule.says, "tool": rule.tool, "refusal": rule.refusal, "where": self._where(rule)}
        return {key: value or None for key, value in keys.items()}

    def _question(self, number: int) -> str:
        if not 0 < number <= len(self._questions):
            raise Rejected(f"there is no open question {number}")
        return str(self._questions[number - 1]["question"])

    def _answer(self, settled: Settled) -> str:
        where = self._where(settled)
        return f"{settled.answer} ({where})" if where else settled.answer

    def _submit(self, given: Submit) -> str:
        raw, patch = self.contract.raw, dict(given.contract)
        for section in ("tools", "agents"):
            if isinstance(entries := patch.get(section), dict):
                old = raw.get(section) or {}
                long = {name: {"entry": one} if isinstance(one, str) else one for name, one in entries.items()}
                patch[section] = {name: one for name, one in long.items() if one != {"entry": old.get(name)}}
        patch = news(patch, raw)
        contract_permit(self.desk.repo, self.files, raw)(patch, "")
        settled = {self._question(one.number): self._answer(one) for one in given.settled}
        if given.rules:
            patch["rules"] = {name: rule and self._rule(name, rule) for name, rule in given.rules.items()}
        self._lay([patch])
        self._proposal.settled |= settled
        self._keep()
        sizes = [count(self._found.size, "tool"), count(len(self.contract.file.rules), "rule")]
        return f"Accepted: {', '.join(sizes)}, {count(len(self._left_open()), 'open question')}.\n{self._state()}"

    def _ask_user(self, asked: AskUser) -> str:
        question = self._question(asked.number) if asked.number else asked.question
        answer = self.desk.ask(asked.question) if self.desk.ask else ""
        if answer:
            self._proposal.answers.append(answer)
        elif question not in self._proposal.unanswered:
            self._proposal.unanswered.append(question)
        self._keep()
        return (
            f"The user says: {answer}" if answer else "No answer. It stays under open_questions: leave it, and go on."
        )

    def _left_open(self) -> list[dict[str, str]]:
        known = [one["question"] for one in self._questions]
        added = [{"question": one.replace("${", "$${")} for one in self._proposal.unanswered if one not in known]
        return [one for one in (*self._questions, *added) if one["question"] not in self._proposal.settled]

    def _unusable(self) -> str:
        found = self._found
        if found.broken:
            return f"The contract does not build:\n{found.broken}"
        lines = [f"{place} cannot be reached: {problem}" for place, problem in found.unreached.items()]
        return "\n".join(lines if found.size else ["The contract has no tool."])

    def _state(self) -> str:
        failed = [probe for probe in self._found.failed if not probe.id.endswith(":reach")]
        advice = f"These probes fail. Rows and examples are a later step, but a wrong world is yours:\n{told(failed)}"
        return "\n".join(filter(None, [self.outstanding(), advice * bool(failed)]))

    def outstanding(self) -> str:
        done = {*self._proposal.settled, *self._proposal.unanswered}
        questions = [
            f"Open question {number}: {' '.join(one.values())}"
            for number, one in enumerate(self._questions, 1)
            if one["question"] not in done
        ]
        no_agent = "The contract has no agent." * (not (self.contract.file.agents or self._questions))
        no_rules = "No rule is recorded." * (not self.contract.file.rules)
        return "\n".join(filter(None, [self._unusable(), *questions, no_agent, no_rules]))

    @property
    def size(self) -> int:
        return max(self._found.size, 5)  # discovery may have found none of them

    def situation(self) -> str:
        files = self.files.listed(ListFiles())
        kinds = f"Installed kinds: {', '.join(installed().kinds)}"
        contract = edited(self._text, {"open_questions": None})
        return "\n\n".join([f"orch.yaml:\n{contract}", self._found.tools, kinds, f"Files:\n{files}", self._state()])

    def actions(self) -> list[Action[Any]]:
        return [
            *self.files.actions(),
            Action("ask_user", AskUser, self._ask_user),
            Action("submit", Submit, self._submit),
        ]

    def result(self) -> Drafted:
        proposal, drafted = self._proposal, Drafted(open_questions=self._left_open())
        drafted.notes = [f"Settled: {question}\n  {answer}" for question, answer in proposal.settled.items()]
        if self._found.size and (proposal.patches or proposal.settled or self.saved.ended == "finished"):
            left = drafted.open_questions
            patch = {"open_questions": left or None} if left != self._questions else {}
            drafted.changes = self.contract_change(edited(self._text, patch, self.credit))
        if problem := self._unusable():
            drafted.status, drafted.error = Exit.NOT_PROVED, problem
        return drafted
