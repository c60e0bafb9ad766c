"""A trial's models: opening the gateway in the run's mode, and what they mean for the verdict."""

import re
from collections.abc import Sequence

from orchestrator.agents.conversation import Conversation, Speak, fixed
from orchestrator.contract.checks import Judge
from orchestrator.contract.document import shown
from orchestrator.contract.load import Contract
from orchestrator.contract.scenario import Scenario
from orchestrator.errors import InputError, OrchError
from orchestrator.grading.checking import broken, located, name_and_goal, underlying
from orchestrator.grading.reference import saved_by
from orchestrator.lease.endings import allow_hosts_line
from orchestrator.lease.lease import Lease
from orchestrator.lease.programs import AgentSetup
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.models.exchange import ReplySource, Unanswerable
from orchestrator.models.gateway import Gateway
from orchestrator.models.judge import judge
from orchestrator.models.live import Live
from orchestrator.models.meter import Meter
from orchestrator.models.providers import environment, key_names, model_host, upstreams
from orchestrator.models.recordings import Recording, RecordingFile, Replay
from orchestrator.models.repo_text import RepoText
from orchestrator.models.roles import User
from orchestrator.models.script import Script
from orchestrator.records.results import CheckResult, Trial, Verdict

from .jobs import Job
from .secrets import secret_values
from .trajectory import Trajectory

_UNREACHED = re.compile(r"APIConnectionError|APITimeoutError|Connection error\.")


def secret_names(contract: Contract) -> list[str]:
    return [*contract.file.runtime.pass_env, *key_names(contract)]


def agent_setup_of(testbed: SandboxTestbed, job: Job) -> AgentSetup:
    return AgentSetup(
        testbed.contract.file.agents[job.agent], testbed.toolbox.sites, job.mode in ("live", "record"), environment
    )


def open_gateway(lease: Lease, job: Job, trial: Trial, trajectory: Trajectory) -> Gateway:
    contract, programs = lease.contract, lease.programs
    found = upstreams(contract, programs.contract_variables(contract.file.agents[job.agent], keys=False))
    meter = Meter(lease.limits, lambda turn: trajectory.add("model", **turn.model_dump(exclude={"started"})))
    where = [] if (repo := shown(contract.repo)) == "." else ["--repo", repo]
    tape = RecordingFile.of(contract.repo / contract.file.model.recordings, trial, [*job.options, *where])
    source: ReplySource = Live(found, lambda: lease.limits.model_time - meter.waited + 1)
    if job.mode == "scripted":
        source = Script(job.proved.scenario, lease, saved_by(job.proved.references))
    elif job.mode == "replay":
        scenario = job.proved.scenario
        written = RepoText(
            lease.slot.repo_archive, [contract.repo / "orch.yaml", scenario.path, *scenario.answer_files]
        )
        try:
            source = Replay(tape, contract.file.model.ignore, written)
        except Unanswerable as problem:
            raise OrchError(str(problem)) from None
    secrets = list(secret_values(secret_names(contract)).values())
    gateway = Gateway(lease, found, source, meter, Recording(tape, secrets) if job.mode == "record" else None)
    programs.model = gateway
    return gateway


def user_of(scenario: Scenario, gateway: Gateway, lease: Lease) -> Speak:
    opening = scenario.file.instruction.resolve(lease.scope) if scenario.file.instruction else []
    if not scenario.file.user:
        return fixed(opening)
    if isinstance(gateway.source, Script):
        return fixed(scenario.messages(lease.scope, scenario.file.solution))
    return User(gateway, lease, opening, scenario.file.user.resolve(lease.scope))


def lay_blame(gateway: Gateway, conversation: Conversation) -> None:
    """Where the agent ended because of a model, say whose fault that is."""
    turns = [turn for turn in gateway.meter.turns if turn.by == "agent"]
    # An agent may cover an outage with an apology, which must neither fail it nor pass for a refusal.
    outage = gateway.outages.final()
    if gateway.problem or outage:
        conversation.error = gateway.problem or f"the model's provider failed: {outage}"
    elif conversation.reported and turns and turns[-1].error and turns[-1].fault:
        conversation.failure, conversation.error = f"the agent gave up on the fault {turns[-1].fault}", ""
        conversation.stopped = "crash"
    elif passed := gateway.meter.exceeded():
        conversation.failure, conversation.error = f"the agent was stopped: {passed}", ""
        conversation.stopped = "call_limit" if gateway.meter.over_calls else "token_limit"


def lasting_outage(gateway: Gateway, verdict: Verdict, trial: Trial) -> str:
    """An agent may have its model write the apology. Only work that was done all the same shows that it did no harm."""
    harmless = verdict == "error" or (verdict == "passed" and trial.changes)
    return "" if harmless or not (outage := gateway.outages.lasting()) else f"the model's provider failed: {outage}"


def hard_coded_url(lease: Lease, gateway: Gateway, conversation: Conversation) -> str:
    blocked: Sequence[str] = lease.programs.egress.blocked
    said = " ".join([conversation.failure, conversation.error, conversation.log, *conversation.replies])
    if not (address := model_host(blocked, not gateway.last and bool(_UNREACHED.search(said)))):
        return ""
    return (
        f"the agent's model URL is hard-coded: it tried {address}, which the sandbox blocks\n"
        "Have it read OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or name its own variable under model.providers.\n"
        f"For live runs alone:  {allow_hosts_line(address)}"
    )


def judged(job: Job, lease: Lease, gateway: Gateway, trial: Trial) -> list[CheckResult]:
    results, scope = [], lease.scope.plus(saved_by(job.proved.references))
    for written in job.proved.scenario.file.checks:
        if not isinstance((target := underlying(lease, written)).preview, Judge):
            continue
        try:
            check = target.resolve(scope)
        except InputError as error:
            results.append(broken(lease, written, error))
            continue
        assert isinstance(check, Judge)
        name, goal = name_and_goal(lease, written)
        result = CheckResult(name=name, status="unknown", goal=goal, judged=True)
        if job.mode == "scripted":
            result.detail = "a scripted run has no model to judge it. Use --model replay."
        else:
            result.status, result.detail = judge(gateway, lease, check.judge, trial)
        if job.mode == "replay" and gateway.problem and not any(one.status == "failed" for one in trial.checks):
            raise OrchError(gateway.problem)
        results.append(located(lease, written, result))
    return results
