"""A trial's models: the gateway in the run's mode, the simulated user, the judge, and what the gateway saw."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from orchestrator.agents.conversation import Speak, fixed
from orchestrator.contract.document import shown
from orchestrator.contract.load import Contract
from orchestrator.contract.secrets import secrets_of
from orchestrator.errors import OrchError
from orchestrator.grading.grade import JudgeModel
from orchestrator.grading.reference import saved_by
from orchestrator.grading.verdict import ModelFindings
from orchestrator.lease.lease import Lease
from orchestrator.lease.programs import AgentSetup
from orchestrator.lease.testbed import Testbed
from orchestrator.models.exchange import ReplySource, Unanswerable
from orchestrator.models.gateway import Gateway
from orchestrator.models.live import Live
from orchestrator.models.meter import Meter
from orchestrator.models.providers import environment, upstreams
from orchestrator.models.recordings import Circumstances, Recording, RecordingFile, Stale
from orchestrator.models.replay import Replay, ToolEvidence
from orchestrator.models.repo_text import RepoText
from orchestrator.models.roles import NoAnswer, User, ask_role
from orchestrator.models.script import Script
from orchestrator.plugin.checks import CheckUnknown
from orchestrator.records.conversation import Conversation
from orchestrator.records.data import Call
from orchestrator.records.results import ModelTurn, Usage

from .blocked_model import blocked_model
from .jobs import Job
from .trajectory import Trajectory

T = TypeVar("T")


class StaleFromTheStart(OrchError):
    """A trial's recording is missing, or cannot answer any request."""


def agent_setup_for(testbed: Testbed, job: Job) -> AgentSetup:
    agent = testbed.contract.file.agents[job.agent]
    return AgentSetup(agent, testbed.toolbox.sites, live=job.mode in ("live", "record"), gateway_variables=environment)


def _recording_file(contract: Contract, job: Job) -> RecordingFile:
    options = list(job.options)
    repo = shown(contract.repo)
    if repo != ".":
        options += ["--repo", repo]
    return RecordingFile.of(contract.repo / contract.file.model.recordings, job.blank_trial(), options)


class TrialModels:
    def __init__(self, lease: Lease, job: Job, trajectory: Trajectory) -> None:
        self._lease = lease
        self._job = job
        self._scenario = job.proved.scenario
        self._agent = lease.contract.file.agents[job.agent]
        self._secrets = secrets_of(lease.contract)
        self._unanswered_judge = ""
        self.gateway = self._open_gateway(trajectory)
        if lease.has_sandbox:
            lease.programs.route_models_to(self.gateway)

    @property
    def turns(self) -> list[ModelTurn]:
        return list(self.gateway.meter.turns)

    @property
    def usage(self) -> Usage:
        return self.gateway.meter.usage.model_copy()

    def user(self) -> Speak:
        file = self._scenario.file
        scope = self._lease.scope
        opening = file.instruction.resolve(scope) if file.instruction else []
        if not file.user:
            return fixed(opening)
        if self._job.mode == "scripted":
            return fixed(self._scenario.messages(scope, file.solution))
        simulated = User(self.gateway, self._lease, opening, file.user.resolve(scope))

        def speak(said: Sequence[str], replies: Sequence[str]) -> str | None:
            return simulated(said, self._for_a_provider(replies))

        return speak

    def judge(self) -> JudgeModel:
        return JudgeModel(self._ask_judge, self._for_a_provider)

    def findings_at_agents_end(self) -> ModelFindings:
        """Return what bears on how the conversation ended. A judge's requests, which come later, must not count."""
        gateway = self.gateway
        final_outage = gateway.outages.final()
        agents_turns = [turn for turn in gateway.meter.turns if turn.by == "agent"]
        last_fault = agents_turns[-1].fault if agents_turns and agents_turns[-1].error else None
        return ModelFindings(
            problem=gateway.problem or _provider_failed(final_outage),
            last_fault=last_fault or "",
            limit=gateway.meter.exceeded(),
            over_calls=gateway.meter.over_calls,
        )

    def with_later_findings(self, at_agents_end: ModelFindings, conversation: Conversation) -> ModelFindings:
        """Add what can still change after that: an agent in a service may ask its model while a check waits."""
        return replace(
            at_agents_end,
            outage_passed_over=_provider_failed(self.gateway.outages.lasting()),
            was_asked=self.gateway.last is not None,
            hard_coded_url=blocked_model(self._lease, self._agent, self.gateway, conversation),
            unanswered_judge=self._unanswered_judge,
        )

    @property
    def needs_recording(self) -> bool:
        return isinstance(self.gateway.source, Replay) and self.gateway.source.needs_recording

    def save_recording(self, calls: Sequence[Call]) -> None:
        if self.gateway.recording:
            self.gateway.recording.save(calls, self._job.pinned.digests)

    def _open_gateway(self, trajectory: Trajectory) -> Gateway:
        lease = self._lease
        variables = lease.programs.contract_variables(self._agent, keys=False) if lease.has_sandbox else {}
        providers = upstreams(lease.contract, variables)
        meter = Meter(lease.limits, trajectory.model)
        source: ReplySource
        if self._job.mode == "scripted":
            source = Script(self._scenario, lease, saved_by(self._job.proved.references))
        elif self._job.mode in ("replay", "refresh"):
            source = self._replay()
        else:
            source = Live(providers, lambda: lease.limits.model_time - meter.waited + 1)
        recording = None
        if self._job.mode == "record":
            recording = Recording(_recording_file(lease.contract, self._job), self._secrets, self._circumstances())
        return Gateway(lease, providers, source, meter, recording)

    def _replay(self) -> Replay:
        contract = self._lease.contract
        hidden_files = [contract.repo / "orch.yaml", self._scenario.path, *self._scenario.answer_files]
        repo_text = RepoText(self._lease.slot.repo_archive, hidden_files)
        solutions_calls = [call for reference in self._job.proved.references for call in reference.calls]
        lease = self._lease
        tools = ToolEvidence(
            lambda: lease.recorder.calls, solutions_calls, self._job.pinned, lambda: lease.scope.values
        )
        file = _recording_file(contract, self._job)
        try:
            return Replay(file, contract, repo_text, self._circumstances(), tools, goes_on=self._job.mode == "refresh")
        except Stale as problem:
            raise StaleFromTheStart(str(problem)) from None
        except Unanswerable as problem:
            raise OrchError(str(problem)) from None

    def _circumstances(self) -> Circumstances:
        lease = self._lease
        if not lease.clock.can_move:
            return Circumstances(lease.clock.now(), seed=lease.luck.seed)
        return Circumstances(lease.clock.now(), self._job.instant, lease.scope.now, lease.luck.seed)

    def _for_a_provider(self, value: T) -> T:
        """A deployment may echo its token, which must not reach the provider of the user's or the judge's model."""
        return self._secrets.hide(value) if self._agent.external else value

    def _ask_judge(self, instructions: str, question: str, schema: Mapping[str, Any] | None = None) -> str:
        if self._job.mode == "scripted":
            raise CheckUnknown("a scripted run has no model to judge it. Use --model replay.")
        # A `${…}` in the check may have brought in a saved result, which the censored trial does not cover.
        instructions, question = self._for_a_provider((instructions, question))
        if isinstance(self.gateway.source, Replay) and self.gateway.source.version == 1:
            schema = None  # its judge was asked without one
        messages = [{"role": "user", "content": question}]
        try:
            return ask_role(self.gateway, self._lease, "judge", instructions, messages, schema)
        except NoAnswer as problem:
            if isinstance(self.gateway.source, Replay):
                self._unanswered_judge = self.gateway.problem
            raise CheckUnknown(f"the judge did not answer: {problem}") from None


def _provider_failed(outage: str) -> str:
    return f"the model's provider failed: {outage}" if outage else ""
