"""The results of a command, as `--json` prints them and as runs are stored. Fields are added, never removed."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, PlainSerializer

from .data import Call, Change
from .values import jsonable

Verdict = Literal["passed", "failed", "unknown", "error"]
Proof = Literal["proved", "weak", "vacuous", "unsolvable", "not_ready", "broken"]

# Stores and agents hold what JSON cannot: bytes, NaN, half a surrogate pair.
_Text = Annotated[str, PlainSerializer(jsonable)]
_AS_JSON = PlainSerializer(lambda items: [jsonable(asdict(item)) for item in items])


class _Result(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Probe(_Result):
    id: str
    suite: str
    tool: str | None = None
    status: Literal["passed", "failed", "warning", "waived"]
    detail: _Text = ""
    """A one-line summary, then the evidence."""
    fix: _Text = ""
    waiver: str = ""
    """The reason that the contract gives."""


class WorldSummary(_Result):
    kind: str
    tables: dict[str, int]
    stand_in: bool = False


class ScenarioProof(_Result):
    name: str
    proof: Proof
    detail: _Text = ""
    weak: list[_Text] = []
    file: str = ""
    tags: list[str] = []


class CheckResult(_Result):
    name: _Text
    status: Literal["passed", "failed", "broken"]
    detail: _Text = ""
    goal: str | None = None


class Trial(_Result):
    scenario: str
    agent: str
    number: int
    verdict: Verdict = "unknown"
    reason: _Text = ""
    reply: _Text = ""
    claim: Literal["success", "failure"] | None = None
    messages: list[_Text] = []
    """What the user said in each turn."""
    replies: list[_Text] = []
    calls: Annotated[list[Call], _AS_JSON] = []
    changes: Annotated[list[Change], _AS_JSON] = []
    checks: list[CheckResult] = []
    outcomes: list[Any] = []
    log: _Text = ""
    """The end of what the agent printed, unless it passed."""
    seconds: float = 0.0


class AgentSummary(_Result):
    passed: int
    failed: int
    unknown: int
    error: int
    interval: tuple[float, float]
    """Wilson's 95% interval of the pass rate, over the trials that passed or failed."""


class Report(_Result):
    version: int = 1
    command: str = ""
    sandbox: str = ""
    isolation: str = ""
    gate: Literal["passed", "failed", ""] = ""
    worlds: dict[str, WorldSummary] = {}
    probes: list[Probe] = []
    scenarios: list[ScenarioProof] = []
    run: str = ""
    """The name of the stored run."""
    trials: list[Trial] = []
    agents: dict[str, AgentSummary] = {}
    comparisons: list[Any] = []
    error: _Text = ""
    """Why the command stopped early, if it did."""
    exit_status: int = 0
