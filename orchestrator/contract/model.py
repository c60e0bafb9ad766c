"""The contract: `orch.yaml`."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from orchestrator.plugin.checks import Text
from orchestrator.plugin.host import Host
from orchestrator.plugin.kinds import Kind, Options
from orchestrator.wording import suggest

from .checks import AnyCheck, CheckSlot, parse_check
from .claims import Claims
from .document import Fields
from .entrypoints import AgentEntry, ToolEntry, ToolKeys
from .fields import Env, Limits, Names, Section, Version
from .models import Models
from .reading import Reading, Written, located, read_by, written
from .runtime import Runtime
from .steps import WrittenStep


class WorldKeys(Section):
    """The keys that every kind of world takes."""

    model_config = ConfigDict(extra="ignore")

    kind: str
    build: list[WrittenStep] = []
    """The steps that make the baseline."""
    env: Env | None = None
    """The variables through which the agent finds this world."""
    ignore: Names = []
    """Tables, and columns as table.column, that are never graded."""


@dataclass(frozen=True)
class WorldEntry:
    keys: WorldKeys
    kind: type[Kind[Any]]
    written_options: Written[Options]

    @property
    def options(self) -> Options:
        return self.written_options.preview

    def make(self, name: str, host: Host) -> Kind[Any]:
        return self.kind(name, self.options, host)


def _is_like_kind(key: str) -> bool:
    return bool(get_close_matches(key.lower(), ["kind"]))


def _world(raw: Any, info: ValidationInfo) -> WorldEntry:
    reading = located(info, raw)
    kinds = reading.registry.kinds
    if not isinstance(raw, Fields) or not isinstance(raw.get("kind"), str):
        if isinstance(raw, Fields) and "kind" not in raw and (near := next(filter(_is_like_kind, raw), None)):
            raise raw.places[near].error(f"unknown key {near}. Did you mean kind?")
        raise reading.place.error(f"a world needs a kind, as in {{kind: sqlite}}. Installed: {', '.join(kinds)}.")
    if raw["kind"] not in kinds:
        problems = "".join(f"\n  {problem}" for problem in reading.registry.problems)
        problems += "\n  Other kinds are packages of their own, such as plugins/orch-redis in orch's source."
        raise raw.places["kind"].error(f"no kind {raw['kind']} is installed. {suggest(raw['kind'], kinds)}{problems}")
    kind = kinds[raw["kind"]]
    reading = replace(reading, scope=reading.scope.expecting(dict.fromkeys(kind.placeholders)))
    own = Fields({key: value for key, value in raw.items() if key not in WorldKeys.model_fields})
    own.places = {key: raw.places[key] for key in own}

    def parse(data: Any, at: Reading) -> Options:
        model = kind.options_model
        return at.validate(model, at.scope.expand(data, at.place, model.quoting), (*WorldKeys.model_fields,))

    options = Written.of(own, reading, parse)
    return WorldEntry(reading.validate(WorldKeys, raw), kind, options)


def _state_check(raw: Any, reading: Reading) -> AnyCheck:
    return parse_check({"state": raw}, reading)


class Sequence(Section):
    name: Text
    calls: list[WrittenStep] = Field(min_length=1)
    state: Annotated[Written[AnyCheck], written(_state_check, dict[str, Any])] | None = None
    """What must hold at the end, as in a `state` check."""
    world: str | None = None
    """The world that `state` reads; by default the first."""


def _reason(text: Any) -> str:
    if not isinstance(text, str) or not text.strip():
        raise ValueError("a waiver needs a reason, which every report shows")
    return text


class Probes(Section):
    strict: bool = False
    """Whether a crash on an argument of the wrong type fails the gate."""
    sequences: list[Sequence] = []
    waive: dict[str, Annotated[str, BeforeValidator(_reason)]] = {}
    """Probe ids or globs, each with its reason."""


def _short(value: Any) -> Any:
    return {"entry": value} if isinstance(value, str) else value


def _goal(raw: Any, info: ValidationInfo) -> Written[AnyCheck]:
    reading = located(info, raw)
    # A goal may use a scenario's vars, so unknown names are caught where a scenario uses it.
    return Written.of(raw, replace(reading, scope=reading.scope.expecting({"*": None})), parse_check)


class Rule(Section):
    says: Text
    """What the agent must or must not do."""
    tool: str | None = None
    """The tool that it is about."""
    refusal: Text = ""
    """Words of that tool's refusal, if the tool enforces it."""
    where: Text = ""
    """The file and line that state it."""

    @model_validator(mode="after")
    def _refused_by_a_tool(self) -> Self:
        if self.refusal and not self.tool:
            raise ValueError("refusal needs the tool that refuses. Add:  tool: NAME")
        return self


def _said(value: Any) -> Any:
    return {"says": value} if isinstance(value, str) else value


class OpenQuestion(Section):
    question: Text
    fill: Text = ""
    """The lines to fill in."""
    where: Text = ""


class ContractFile(Section):
    """The agent's runtime, worlds, tools and entrypoints."""

    version: Version
    runtime: Runtime = Runtime()
    vars: dict[str, Any] = {}
    """Values for `${…}`, which a scenario may override."""
    worlds: dict[str, Annotated[WorldEntry, read_by(_world, Any)]] = {}
    tools: dict[str, Annotated[ToolEntry, BeforeValidator(_short, json_schema_input_type=ToolEntry | str | None)]] = {}
    tool_defaults: ToolKeys = ToolKeys()
    """Keys for every tool."""
    agents: dict[str, Annotated[AgentEntry, BeforeValidator(_short, json_schema_input_type=AgentEntry | str)]] = {}
    """The first is the default."""
    claims: Claims | None = None
    """How to read a claim from the reply of an agent that states none."""
    model: Models = Models()
    limits: Limits = Limits()
    probes: Probes = Probes()
    goals: dict[str, Annotated[Written[AnyCheck], read_by(_goal, CheckSlot)]] = {}
    """Named checks that scenarios share."""
    rules: dict[str, Annotated[Rule, BeforeValidator(_said, json_schema_input_type=Rule | str)]] = {}
    """What the agent enforces. Scenarios name those that they test."""
    open_questions: list[OpenQuestion] = []
    """What discovery could not settle. `orch provision` shows each until it is removed."""
