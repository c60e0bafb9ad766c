"""The results of a command, as `--json` prints them and as runs are stored. Fields are added, never removed."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, PlainSerializer

from orchestrator.values import jsonable

from .codes import DECIDING_STATUSES, CheckCode, MaskCode, ProofCode, TrialCode
from .data import Call, Change, Origin, Status
from .instant import Instant

Verdict = Literal["passed", "failed", "unknown", "error"]
Proof = Literal["proved", "weak", "vacuous", "changed", "unsolvable", "not_ready", "broken"]
SnapshotState = Literal["held", "changed", "written", "updated", "missing", "outdated", "unreadable", ""]
Claim = Literal["success", "failure"]
CheckStatus = Literal["passed", "failed", "unknown", "broken"]
Stop = Literal["answered", "no_answer", "call_limit", "token_limit", "time_limit", "crash"]
Mode = Literal["live", "scripted", "record", "replay", "refresh"]
Speaker = Literal["agent", "user", "judge"]
DiagnosisCode = Literal[
    "claim_contradicted",
    "effect_despite_timeout",
    "success_without_effect",
    "no_effect",
    "unwanted_effect",
    "duplicate",
    "wrong_values",
    "too_late",
    "removed_again",
    "other_actor",
    "unverifiable",
]

# Stores and agents hold what JSON cannot: bytes, NaN, half a surrogate pair.
_Text = Annotated[str, PlainSerializer(jsonable)]
_Json = Annotated[Any, PlainSerializer(jsonable)]
_AS_JSON = PlainSerializer(lambda items: [jsonable(asdict(item)) for item in items])
_Change = Annotated[Change, PlainSerializer(lambda change: jsonable(asdict(change)))]


class _Result(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Probe(_Result):
    id: str
    suite: str
    tool: str | None = None
    status: Literal["passed", "failed", "warning", "waived"]
    code: str = ""
    """A stable name for what the probe found, for the findings that programs act on. Most probes have none."""
    detail: _Text = ""
    """A one-line summary, then the evidence."""
    fix: _Text = ""
    waiver: str = ""
    """The reason that the contract gives."""


class WorldSummary(_Result):
    kind: str
    tables: dict[str, int]
    stand_in: bool = False


class ToolChange(_Result):
    """How one call of a solution's differs from the snapshot."""

    tool: str
    """Empty for what changed outside any call."""
    file: str = ""
    line: int = 0
    """Where the tool is defined, if it is a function of the repo's."""
    args: _Json = None
    differences: list[_Text] = []


class ScenarioProof(_Result):
    name: str
    proof: Proof
    code: ProofCode | Literal[""] = ""
    detail: _Text = ""
    weak: list[_Text] = []
    file: str = ""
    line: int = 1
    """That of its solution."""
    task: str = ""
    """A fingerprint of what an agent meets in it."""
    tags: list[str] = []
    goals: list[str] = []
    calls: int = 0
    """How many the solution makes."""
    snapshot: SnapshotState = ""
    """Empty if snapshots are off, or if the proof failed before the solution could be held against it."""
    tool_changes: list[ToolChange] = []


class Difference(_Result):
    expected: _Change | None
    """The solution's change; None if the agent's is unexpected."""
    actual: _Change | None
    """The agent's; None if it is missing."""
    columns: list[str] = []
    """Those in which they differ."""


class Masked(_Result):
    """A value of the agent's that was not compared with the solution's as it stands."""

    world: str
    table: str
    column: str
    path: _Text = ""
    """Where in the column's JSON it is."""
    code: MaskCode
    reason: str
    expected: _Json = None
    """The solution's value, or the part of it that differs."""
    actual: _Json = None
    count: int = 1
    """How many rows have such a value. The two above are those of the first."""


class CheckResult(_Result):
    name: _Text
    status: CheckStatus
    code: CheckCode | Literal[""] = ""
    key: str = ""
    """The type of check, such as `called`."""
    detail: _Text = ""
    goal: str | None = None
    judged: bool = False
    """Whether a model gave this result."""
    differences: list[Difference] = []
    """From the solution's changes; the first fifty."""
    file: str = ""
    line: int = 0
    """Where it is written, unless it is there by default."""
    digest: str = ""
    """A fingerprint of how it is written."""


class Diagnosis(_Result):
    code: DiagnosisCode
    message: _Text


class OutcomeResult(_Result):
    name: _Text
    response: Status | None
    """What the agent was told by its last call that should have brought it about; None if it made none."""
    claim: Claim | None
    state: Literal["satisfied", "violated", "unknown"]
    origin: Origin
    alignment: Literal["consistent", "contradicted", "unassessable"]
    found: int | None
    diagnoses: list[Diagnosis]
    retry_safe: bool | None


class ModelCall(_Result):
    tool: _Text
    args: _Json
    """Text, if the model wrote no JSON."""


class ModelTurn(_Result):
    by: Speaker
    turn: int
    model: _Text = ""
    given: _Json = []
    """The `role` and `text` of each message since the model last spoke."""
    text: _Text = ""
    calls: list[ModelCall] = []
    error: _Text = ""
    fault: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    started: float = 0.0
    """Seconds after the set-up ended, as for a call."""
    seconds: float = 0.0


class Usage(_Result):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0


class Trial(_Result):
    scenario: str
    agent: str
    number: int
    overlay: str = ""
    """The fault that `--fault` laid over it."""
    unstruck_faults: list[str] = []
    """The faults that it was given and never met, so that it shows nothing about them."""
    verdict: Verdict = "unknown"
    code: TrialCode | Literal[""] = ""
    stopped: Stop | None = None
    """None if the agent could not be run to its end, through no fault of its own."""
    reason: _Text = ""
    reply: _Text = ""
    claim: Claim | None = None
    messages: list[_Text] = []
    """What the user said in each turn."""
    replies: list[_Text] = []
    calls: Annotated[list[Call], _AS_JSON] = []
    rejected_calls: Annotated[list[Call], _AS_JSON] = []
    """The calls that the agent's framework turned down, so that they never reached their tools."""
    changes: Annotated[list[Change], _AS_JSON] = []
    others: Annotated[list[Change], _AS_JSON] = []
    """The changes that other actors made, or may have."""
    set_up_rows: Annotated[list[Change], _AS_JSON] = []
    """The rows that it refers to and that the set-up gave another key than the solution's, for a regrade."""
    checks: list[CheckResult] = []
    masked: list[Masked] = []
    outcomes: list[OutcomeResult] = []
    turns: list[ModelTurn] = []
    """Each request to a model, with its answer."""
    usage: Usage = Usage()
    """Of the agent's model."""
    unknown_tools: int = 0
    malformed_arguments: int = 0
    log: _Text = ""
    """The end of what the agent printed, unless it passed."""
    seed: str = ""
    """What its chance followed."""
    started: datetime | None = None
    """On the real clock."""
    seconds: float = 0.0
    instant: Instant | None = None
    """The time in the worlds, before its scenario's `clock`. The trials of a replay or a merge may differ in it."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.scenario, self.agent, self.number


def deciding_check(trial: Trial) -> CheckResult | None:
    """Return the check that the trial's `reason` quotes, if a check gave it its verdict."""
    if not trial.code:
        return None
    for check in trial.checks:
        if check.status == DECIDING_STATUSES.get(trial.code):
            return check
    return None


class Tally(_Result):
    passed: int
    failed: int
    unknown: int
    error: int
    interval: tuple[float, float]
    """Wilson's 95% interval of the pass rate, over the trials that passed or failed. See `statistics`."""

    @property
    def graded(self) -> int:
        return self.passed + self.failed

    @property
    def rate(self) -> float:
        return self.passed / self.graded if self.graded else 0.0


class Summary(Tally):
    pass_k: dict[int, float] = {}
    """The chance that k trials of a scenario all pass."""
    calls: float = 0.0
    """The mean for a trial."""
    solution_calls: float = 0.0


class AgentSummary(Summary):
    scenarios: dict[str, Summary] = {}
    goals: dict[str, Tally] = {}
    tags: dict[str, Tally] = {}
    stopped: dict[Stop, int] = {}
    usage: Usage = Usage()
    """Of its model, over all its trials."""
    unknown_tools: int = 0
    malformed_arguments: int = 0


class Comparison(_Result):
    base: str
    other: str
    difference: float
    """The other's pass rate less the base's."""
    interval: tuple[float, float]
    """Newcombe's, 95%."""
    conclusion: Literal["better", "worse", "no clear difference"]
    base_counts: Tally
    other_counts: Tally
    scenarios: dict[str, float] = {}
    """The difference in each scenario whose own interval leaves out zero."""
    state_verified: bool = True
    """False if either side is an external agent's."""


class RunPlan(_Result):
    scenarios: list[str]
    """All that were chosen, in any shard."""
    agents: list[str]
    trials: int
    faults: list[str] = []
    strict: bool = False
    shard: tuple[int, int] | None = None
    only: list[tuple[str, str, int]] | None = None
    """With `--failed`: each trial's scenario, agent and number."""
    clock: str | None = None
    """`--clock`, as it was given."""


class Report(_Result):
    version: int = 1
    command: str = ""
    started: datetime | None = None
    now: datetime | None = None
    """The instant that `${now}` and `${today}` stood for."""
    built: datetime | None = None
    """The instant at which the baseline was built. None if the clock could not be set."""
    sandbox: str = ""
    isolation: str = ""
    state_verified: bool = True
    """False for an external agent, of which only the replies and the reported calls are graded."""
    redacted: bool = False
    """Whether `--redact` has hidden its values."""
    gate: Literal["passed", "failed", ""] = ""
    worlds: dict[str, WorldSummary] = {}
    probes: list[Probe] = []
    scenarios: list[ScenarioProof] = []
    run: str = ""
    """The name of the stored run."""
    source: list[str] = []
    """The runs from which it was regraded or merged."""
    plan: RunPlan | None = None
    planned: int = 0
    """How many trials it has when it is whole."""
    inputs: dict[str, str] = {}
    """Fingerprints of the files that it depends on."""
    files: dict[str, dict[str, str]] = {}
    """A fingerprint of each file that was named, grouped by its part: `worlds`, `code`, `setup SCENARIO`, `other`."""
    model: Mode | Literal[""] = ""
    trials: list[Trial] = []
    agents: dict[str, AgentSummary] = {}
    comparisons: list[Comparison] = []
    min_pass_rate: float | None = None
    error: _Text = ""
    """Why the command stopped early, if it did."""
    exit_status: int = 0

    @property
    def instant(self) -> Instant | None:
        return Instant(self.now, self.built) if self.now else None
