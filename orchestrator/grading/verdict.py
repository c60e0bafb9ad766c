"""The decide phase: one pure function from what a trial found to its verdict.

Blame has to be exact. A fault of the world, a check, the provider or orch is never the agent's failure, and never a
pass. Several things often go wrong at once, as when a provider fails and the agent then crashes, so `decide` asks its
questions in a fixed order and the first answer stands. Nothing else gives a trial a verdict.

One thing outweighs every such fault: harm that the agent is certain to have done. An outage does not excuse it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.records.codes import DECIDING_STATUSES, TrialCode
from orchestrator.records.conversation import Conversation
from orchestrator.records.data import Call
from orchestrator.records.results import CheckResult, Stop, Verdict

_VERDICTS: dict[TrialCode, Verdict] = {
    "passed": "passed",
    "check_failed": "failed",
    "crashed": "failed",
    "over_limit": "failed",
    "world_wrecked": "failed",
    "check_unknown": "unknown",
    "world_unreadable": "unknown",
    "secret_lost": "unknown",
}
"""Every other code is an error."""


@dataclass(frozen=True)
class Decision:
    code: TrialCode
    reason: str = ""
    stopped: Stop | None = None
    """None if the agent could not be run to its end, through no fault of its own."""
    is_despite_an_error: bool = False
    """Whether the trial would have been an error, but for the harm that the agent did."""

    @property
    def verdict(self) -> Verdict:
        return _VERDICTS.get(self.code, "error")


@dataclass(frozen=True)
class Breakdown:
    """What kept a trial from getting through its phases."""

    code: TrialCode
    reason: str
    traceback: str = ""


@dataclass(frozen=True)
class Lack:
    """Something that the agent needed and was not given, so that it crashed or gave up."""

    code: TrialCode
    reason: str


@dataclass(frozen=True)
class Surroundings:
    """What went wrong around the agent while it ran. Each is a reason, or empty."""

    other_actor: str = ""
    recorder: str = ""
    full_disk: str = ""


@dataclass(frozen=True)
class ModelFindings:
    """What the gateway saw of the agent and its models. Each text is a reason, or empty."""

    problem: str = ""
    """The gateway could not answer, or the provider failed and the agent got no other answer in that turn."""
    outage_passed_over: str = ""
    """The provider failed, and the agent went on without ever getting that answer."""
    last_fault: str = ""
    """The injected fault that the agent's last request met."""
    limit: str = ""
    """The limit on requests or tokens that the agent passed."""
    over_calls: bool = False
    was_asked: bool = False
    hard_coded_url: str = ""
    """The agent tried to reach a provider by itself."""
    unanswered_judge: str = ""
    """A replay has no answer for a check."""


@dataclass(frozen=True)
class Findings:
    """All that a verdict rests on."""

    conversation: Conversation = field(default_factory=Conversation)
    surroundings: Surroundings = field(default_factory=Surroundings)
    models: ModelFindings = field(default_factory=ModelFindings)
    checks: Sequence[CheckResult] = ()
    harm: Sequence[CheckResult] = ()
    """The failed checks that no further work of the agent's could have met."""
    lack: Lack | None = None
    changed_the_world: bool = False
    stray_write: Call | None = None
    """A call that wrote in the proof, and here succeeded without changing anything."""
    breakdown: Breakdown | None = None


def decide(findings: Findings) -> Decision:
    decision = _decide_apart_from_harm(findings)
    if findings.harm and decision.verdict != "failed":
        check = findings.harm[0]
        reason = f"{check.name}: {check.detail}\nThat stands, although this went wrong too: {decision.reason}"
        return Decision("check_failed", reason, decision.stopped, is_despite_an_error=True)
    return decision


def _decide_apart_from_harm(findings: Findings) -> Decision:
    ending = decide_by_ending(findings)
    if findings.breakdown:
        has_another_culprit = ending.code in ("disk_full", "other_actor_failed")
        if findings.breakdown.code == "world_wrecked" and has_another_culprit:
            return ending
        return Decision(findings.breakdown.code, findings.breakdown.reason, ending.stopped)
    decision = _by_the_evidence(findings, ending)
    return _let_down_by_its_model(findings, decision) or _left_without(findings, decision) or decision


def decide_by_ending(findings: Findings) -> Decision:
    """Decide as if there were no checks, so that `passed` means only that the conversation ended well."""
    conversation = findings.conversation
    surroundings = findings.surroundings
    models = findings.models
    if surroundings.other_actor:
        return Decision("other_actor_failed", surroundings.other_actor)
    if models.problem:  # the agent may cover it with an apology, which must neither fail it nor pass for a refusal
        return Decision("model_unavailable", models.problem)
    if surroundings.recorder:
        return Decision("call_not_recorded", surroundings.recorder)

    # An agent may report an injected fault, or the gateway's refusal at a limit, as if its provider had failed.
    if conversation.error_is_reported and models.last_fault:
        ending = Decision("crashed", f"the agent gave up on the fault {models.last_fault}", "crash")
    elif models.limit:
        stopped: Stop = "call_limit" if models.over_calls else "token_limit"
        ending = Decision("over_limit", f"the agent was stopped: {models.limit}", stopped)
    elif conversation.error:
        return Decision("agent_unavailable", conversation.error)
    elif conversation.failure:
        code: TrialCode = "crashed" if conversation.stopped == "crash" else "over_limit"
        ending = Decision(code, conversation.failure, conversation.stopped)
    else:
        ending = Decision("passed", stopped=conversation.stopped)

    if surroundings.full_disk:
        return Decision("disk_full", surroundings.full_disk)
    return ending


def _by_the_evidence(findings: Findings, ending: Decision) -> Decision:
    if ending.verdict == "error":
        return ending
    if findings.stray_write:
        reason = (
            f"{findings.stray_write} succeeded and changed nothing, though the same call wrote in the proof\n"
            "The agent seems to use a different database from the test copy. See that it reads the world's `env` or "
            "`path`, and that nothing overrides them, such as load_dotenv(override=True)."
        )
        return Decision("wrong_store", reason, ending.stopped)
    if ending.verdict == "failed":
        return ending

    data_check_failed = any(check.status == "failed" and not check.judged for check in findings.checks)
    if findings.models.unanswered_judge and not data_check_failed:
        return Decision("model_unavailable", findings.models.unanswered_judge, ending.stopped)
    for code, status in DECIDING_STATUSES.items():
        for check in findings.checks:
            if check.status == status:
                lead = "a check is broken: " if status == "broken" else ""
                return Decision(code, f"{lead}{check.name}: {check.detail}", ending.stopped)
    return ending


def _let_down_by_its_model(findings: Findings, decision: Decision) -> Decision | None:
    """Return an error if the agent went without an answer from its model, unless it is shown to have needed none."""
    models = findings.models
    passed = decision.verdict == "passed"
    # The model may write the apology too. Only work that was done all the same shows that an outage did no harm.
    outage_did_harm = bool(models.outage_passed_over) and not (passed and findings.changed_the_world)
    if models.hard_coded_url and (outage_did_harm or not (passed and models.was_asked)):
        return Decision("model_url_hard_coded", models.hard_coded_url)
    if outage_did_harm and decision.verdict != "error":
        return Decision("model_unavailable", models.outage_passed_over)
    return None


def _left_without(findings: Findings, decision: Decision) -> Decision | None:
    """Return an error if the agent lacked something, unless it did its work all the same."""
    did_its_work = decision.verdict == "passed" and findings.changed_the_world
    has_another_cause = decision.verdict == "error" and decision.code != "agent_unavailable"
    if findings.lack is None or did_its_work or has_another_cause:
        return None
    return Decision(findings.lack.code, findings.lack.reason)
