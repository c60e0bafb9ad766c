"""The contract: `orch.yaml`."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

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
from .runtime import RepoPath, Runtime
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
    """One of the contract's `worlds`: the keys that all kinds take, its kind, and the options of that kind."""

    keys: WorldKeys
    kind: type[Kind[Any]]
    written_options: Written[Options]

    @property
    def options(self) -> Options:
        return self.written_options.preview

    def make(self, name: str, host: Host) -> Kind[Any]:
        return self.kind(name, self.options, host)


def _kind_of_world(raw: Any, reading: Reading) -> type[Kind[Any]]:
    """Return the installed kind that a world's `kind` names."""
    kinds = reading.registry.kinds
    if isinstance(raw, Fields) and "kind" not in raw:
        for key in raw:
            if get_close_matches(key.lower(), ["kind"]):
                raise raw.places[key].error(f"unknown key {key}. Did you mean kind?")
    if not isinstance(raw, Fields) or not isinstance(raw.get("kind"), str):
        raise reading.place.error(f"a world needs a kind, as in {{kind: sqlite}}. Installed: {', '.join(kinds)}.")
    name = raw["kind"]
    if name not in kinds:
        lines = [
            f"no kind {name} is installed. {suggest(name, kinds)}",
            *reading.registry.problems,
            "Other kinds are packages of their own, such as plugins/orch-redis in orch's source.",
        ]
        raise raw.places["kind"].error("\n  ".join(lines))
    return kinds[name]


def _read_world(raw: Any, info: ValidationInfo) -> WorldEntry:
    reading = located(info, raw)
    kind = _kind_of_world(raw, reading)
    # Within a world, its own placeholders need no prefix, as in `${url}`.
    reading = replace(reading, scope=reading.scope.expecting(dict.fromkeys(kind.placeholders)))

    def parse_options(data: Any, at: Reading) -> Options:
        model = kind.options_model
        values = at.scope.expand(data, at.place, model.quoting)
        return at.validate(model, values, besides=tuple(WorldKeys.model_fields))

    option_keys = [key for key in raw if key not in WorldKeys.model_fields]
    raw_options = Fields({key: raw[key] for key in option_keys}, {key: raw.places[key] for key in option_keys})
    options = Written.of(raw_options, reading, parse_options)
    return WorldEntry(reading.validate(WorldKeys, raw), kind, options)


def _parse_state_check(raw: Any, reading: Reading) -> AnyCheck:
    return parse_check({"state": raw}, reading)


class Sequence(Section):
    name: Text
    calls: list[WrittenStep] = Field(min_length=1)
    state: Annotated[Written[AnyCheck], written(_parse_state_check, dict[str, Any])] | None = None
    """What must hold at the end, as in a `state` check."""
    world: str | None = None
    """The world that `state` reads; by default the first."""


def _check_reason(text: Any) -> str:
    if not isinstance(text, str) or not text.strip():
        raise ValueError("a waiver needs a reason, which every report shows")
    return text


class Probes(Section):
    strict: bool = False
    """Whether a crash on an argument of the wrong type fails the gate."""
    sequences: list[Sequence] = []
    waive: dict[str, Annotated[str, BeforeValidator(_check_reason)]] = {}
    """Probe ids or globs, each with its reason."""


def _text_is_entry(value: Any) -> Any:
    return {"entry": value} if isinstance(value, str) else value


_ToolOrEntry = Annotated[ToolEntry, BeforeValidator(_text_is_entry, json_schema_input_type=ToolEntry | str | None)]
_AgentOrEntry = Annotated[AgentEntry, BeforeValidator(_text_is_entry, json_schema_input_type=AgentEntry | str)]


def _read_goal(raw: Any, info: ValidationInfo) -> Written[AnyCheck]:
    reading = located(info, raw)
    # A goal may use a scenario's vars, so unknown names are caught where a scenario uses it.
    scope = reading.scope.expecting({"*": None})
    return Written.of(raw, replace(reading, scope=scope), parse_check)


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


def _text_is_says(value: Any) -> Any:
    return {"says": value} if isinstance(value, str) else value


class OpenQuestion(Section):
    question: Text
    fill: Text = ""
    """The lines to fill in."""
    where: Text = ""


def _check_snapshots(folder: Any) -> Any:
    if folder is False:
        return folder
    if not isinstance(folder, str):
        raise ValueError("give a folder, such as orch-snapshots, or false for no snapshots")
    if PurePosixPath(folder).parts[:1] in ((), ("scenarios",)):
        raise ValueError("snapshots need a folder of their own, as it is kept out of the agent's copy")
    return folder


class ContractFile(Section):
    """The agent's runtime, worlds, tools and entrypoints."""

    version: Version
    clock: Text | None = None
    """The instant at which every run takes place, such as 2031-03-05T19:00:00Z."""
    runtime: Runtime = Runtime()
    vars: dict[str, Any] = {}
    """Values for `${…}`, which a scenario may override."""
    worlds: dict[str, Annotated[WorldEntry, read_by(_read_world, Any)]] = {}
    tools: dict[str, _ToolOrEntry] = {}
    tool_defaults: ToolKeys = ToolKeys()
    """Keys for every tool."""
    agents: dict[str, _AgentOrEntry] = {}
    """The first is the default."""
    claims: Claims | None = None
    """How to read a claim from the reply of an agent that states none."""
    model: Models = Models()
    snapshots: Annotated[RepoPath | Literal[False], BeforeValidator(_check_snapshots)] = "orch-snapshots"
    """The folder that pins what each scenario's solution does, or false for none."""
    limits: Limits = Limits()
    probes: Probes = Probes()
    goals: dict[str, Annotated[Written[AnyCheck], read_by(_read_goal, CheckSlot)]] = {}
    """Named checks that scenarios share."""
    rules: dict[str, Annotated[Rule, BeforeValidator(_text_is_says, json_schema_input_type=Rule | str)]] = {}
    """What the agent enforces. Scenarios name those that they test."""
    open_questions: list[OpenQuestion] = []
    """What discovery could not settle. `orch provision` shows each until it is removed."""
