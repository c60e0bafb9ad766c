"""One trial of an external agent, and grading a stored one again."""

from collections.abc import Iterator, Sequence

from orchestrator.agents.conversation import Conversation, Speak, fixed
from orchestrator.agents.deployed.driver import Talk
from orchestrator.contract.checks import AnyCheck, Judge
from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.errors import InputError
from orchestrator.formats.json_schema import misfits
from orchestrator.grading.checking import digest_of, located, name_and_goal, underlying
from orchestrator.grading.claims import claim_in
from orchestrator.grading.proof import Proved
from orchestrator.grading.verdict import verdict_of
from orchestrator.models.gateway import Gateway
from orchestrator.models.judge import judge
from orchestrator.models.live import Live
from orchestrator.models.meter import Meter
from orchestrator.models.providers import upstreams
from orchestrator.models.roles import User
from orchestrator.plugin.checks import Check
from orchestrator.records.results import CheckResult, Trial, Verdict
from orchestrator.trials.jobs import Job
from orchestrator.trials.models import secret_names
from orchestrator.trials.secrets import without_secrets
from orchestrator.trials.trajectory import Tell, Trajectory
from orchestrator.trials.trial import conducted

from .grading import UNSAVED, grade, scope_of
from .matching import SAME_CALLS
from .visit import Connection, Visit


def run_external_trial(connection: Connection, job: Job, tell: Tell | None = None) -> Trial:
    secrets = [*secret_names(connection.contract), *connection.deployments[job.agent].agent.environment]
    return conducted(job, secrets, tell, lambda trial, story: _run(connection, job, trial, story, secrets))


def _user(scenario: Scenario, gateway: Gateway, visit: Visit, secrets: Sequence[str]) -> Speak:
    file, scope = scenario.file, scope_of(scenario)
    opening = file.instruction.resolve(scope) if file.instruction else []
    speak = User(gateway, visit, opening, file.user.resolve(scope)) if file.user else fixed(opening)
    return lambda said, replies: speak(said, without_secrets(replies, secrets))


def _judges(visit: Visit, scenario: Scenario) -> Iterator[tuple[Written[AnyCheck], CheckResult]]:
    for written in scenario.file.checks:
        if isinstance(underlying(visit, written).preview, Judge):
            name, goal = name_and_goal(visit, written)
            yield written, located(visit, written, CheckResult(name=name, status="unknown", goal=goal, judged=True))


def _judged(visit: Visit, scenario: Scenario, gateway: Gateway, trial: Trial) -> Iterator[CheckResult]:
    for written, result in _judges(visit, scenario):
        try:
            check = underlying(visit, written).resolve(scope_of(scenario, trial.calls))
        except InputError as error:
            result.detail = f"{UNSAVED}\n{error}"
        else:
            assert isinstance(check, Judge)
            result.status, result.detail = judge(gateway, visit, check.judge, trial)
        yield result


def _count_slips(visit: Visit, trial: Trial) -> None:
    tools = visit.contract.file.tools
    for call in (one for one in trial.calls if one.status != "ok"):
        if call.tool not in visit.contract.tool_names:
            trial.unknown_tools += 1
        elif call.tool in tools and isinstance(schema := tools[call.tool].schema_, dict):
            trial.malformed_arguments += misfits(call.args, schema)


def _run(
    connection: Connection, job: Job, trial: Trial, trajectory: Trajectory, secrets: Sequence[str]
) -> tuple[Verdict, str]:
    contract, scenario, deployment = connection.contract, job.proved.scenario, connection.deployments[job.agent]
    visit, found = Visit(contract, scenario.limits), upstreams(contract, {})
    meter = Meter(visit.limits, lambda turn: trajectory.add("model", **turn.model_dump(exclude={"started"})))
    gateway = Gateway(visit, found, Live(found, lambda: visit.limits.model_time - meter.waited + 1), meter, None)
    talk = Talk(deployment, visit, scope_of(scenario), connection.stopping)
    trial.turns, trial.calls = meter.turns, talk.calls
    conversation = talk.hold(_user(scenario, gateway, visit, secrets), trajectory.add)
    trial.messages, trial.replies, trial.stopped = conversation.messages, conversation.replies, conversation.stopped
    trial.reply = trial.replies[-1] if trial.replies else ""
    own = scenario.file.claims
    claims = own.preview if own else deployment.agent.claims or contract.file.claims
    trial.claim = conversation.claim or (claim_in(trial.reply, claims, visit.limits.check_time) if claims else None)
    _count_slips(visit, trial)
    if not conversation.error:
        trial.checks = grade(visit, scenario, trial, talk.reports_calls)
    if not (conversation.error or conversation.failure):  # a token that was echoed must not reach the judge's provider
        trial.checks += _judged(visit, scenario, gateway, without_secrets(trial, secrets))
    return verdict_of(job.proved, trial, conversation)


def regrade_external_trial(connection: Connection, proved: Proved, stored: Trial) -> Trial:
    """The deployment is not asked again, and neither is a judge."""
    if not (stored.stopped and stored.checks):
        return stored
    scenario, agent = proved.scenario, connection.contract.file.agents.get(stored.agent)
    visit, trial = Visit(connection.contract, scenario.limits), stored.model_copy()
    # A check on calls that was settled then shows that the answer had a place for them.
    checks = {digest_of(visit, one): underlying(visit, one).preview for one in scenario.file.checks}
    on_calls = {digest for digest, check in checks.items() if isinstance(check, Check) and check.tools()}
    settled = [one for one in stored.checks if one.status in ("passed", "failed")]
    shown = any(one.digest in on_calls or one.name == SAME_CALLS for one in settled)
    trial.checks = grade(visit, scenario, trial, bool(stored.calls or shown or (agent and agent.tool_events is True)))
    for _, result in _judges(visit, scenario):
        result.detail = "this check is new, and no model is asked in a regrade. Run the agent again."
        trial.checks.append(next((one for one in stored.checks if one.digest == result.digest), result))
    broke_off = stored.stopped not in ("answered", "no_answer") or len(stored.replies) < len(stored.messages)
    trial.verdict, trial.reason = verdict_of(proved, trial, Conversation(failure=stored.reason * broke_off))
    return trial
