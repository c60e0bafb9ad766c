"""The contract: `orch.yaml`."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches
from ipaddress import IPv6Address
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from orchestrator.plugin.checks import Text
from orchestrator.plugin.kinds import Kind, Options
from orchestrator.plugin.quoting import as_shell
from orchestrator.plugin.text import suggest

from .checks import AnyCheck, CheckSlot, parse_check
from .document import Fields
from .fields import Args, Entry, Env, Limits, Names, Section, Version, exactly_one
from .reading import Reading, Written, located, read_by, written
from .steps import WrittenStep


def _inside_repo(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError(f"{path} is outside the repo. Give a path relative to orch.yaml.")
    return path


RepoPath = Annotated[str, AfterValidator(_inside_repo)]

_HOST = re.compile(r"((?:\*\.)?[\w-]+(?:\.[\w-]+)*\.?|\[[0-9a-f:.]+\])(?::(\d{1,5}))?", re.ASCII)


def _is_host(text: str) -> bool:
    match = _HOST.fullmatch(text.lower())
    if match and match[1].startswith("["):
        IPv6Address(match[1][1:-1])
    return bool(match and 0 < int(match[2] or 80) < 65536)


def _hosts(entries: list[str]) -> list[str]:
    for entry in entries:
        if not _is_host(entry):
            # Only the host is repeated, as a URL may hold a password.
            host = re.split(r"[/?#]", entry.split("://", 1)[-1])[0].rpartition("@")[2]
            if ("://" in entry or not re.search(r"/\d+$", entry)) and _is_host(host):
                raise ValueError(f"allow_hosts takes hosts, not URLs. Write {host}")
            raise ValueError(f'{entry} is not a host, a host:port or a "*.domain", such as api.example.com')
    return entries


class Runtime(Section):
    root: RepoPath = "."
    """The agent's working directory and import root."""
    install: RepoPath | None = None
    """requirements.txt, pyproject.toml or setup.py, from which an environment is built and cached."""
    python: Text | None = None
    """The Python version for `install`, such as "3.12"."""
    interpreter: str | None = None
    """A Python that is ready, such as .venv/bin/python."""
    image: str | None = None
    """A Docker image with the agent's Python. With `install`, the one to install into."""
    dockerfile: RepoPath | None = None
    """The repo's own Dockerfile, from which the agent's image is built."""
    env: Env | None = None
    env_file: str | None = None
    """A file of NAME=value lines. `env` wins over it, and a world's variables win over both."""
    pass_env: Names = []
    """Variables that are real in trials, and a placeholder everywhere else."""
    allow_hosts: Annotated[Names, AfterValidator(_hosts)] = []
    """Hosts that the agent may reach in trials, through a proxy."""
    exclude: Names = []
    """More files to keep out of the agent's copy, as in .gitignore."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [key for key in ("install", "interpreter", "image", "dockerfile") if getattr(self, key)]
        if len(given) > 1 and given != ["install", "image"]:
            raise ValueError(f"give {given[0]} or {given[1]}, not both")
        if self.python and not self.install:
            raise ValueError("python goes with install. For a Python that is ready, give interpreter.")
        return self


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
    options: Options
    raw: Any


def _world(raw: Any, info: ValidationInfo) -> WorldEntry:
    reading = located(info, raw)
    kinds = reading.registry.kinds
    if not isinstance(raw, Fields) or not isinstance(raw.get("kind"), str):
        if isinstance(raw, Fields) and "kind" not in raw and (near := get_close_matches("kind", raw, 1)):
            raise raw.places[near[0]].error(f"unknown key {near[0]}. Did you mean kind?")
        raise reading.place.error(f"a world needs a kind, as in {{kind: sqlite}}. Installed: {', '.join(kinds)}.")
    if raw["kind"] not in kinds:
        problems = "".join(f"\n  {problem}" for problem in reading.registry.problems)
        raise raw.places["kind"].error(f"no kind {raw['kind']} is installed. {suggest(raw['kind'], kinds)}{problems}")
    kind = kinds[raw["kind"]]
    reading = replace(reading, scope=reading.scope.expecting(dict.fromkeys(kind.placeholders)))
    own = Fields({key: value for key, value in raw.items() if key not in WorldKeys.model_fields})
    own.places = {key: raw.places[key] for key in own}
    options = reading.validate(kind.options_model, reading.scope.expand(own, reading.place), (*WorldKeys.model_fields,))
    return WorldEntry(reading.validate(WorldKeys, raw), kind, options, raw)


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"{text} is not a regular expression: {error}") from None
    return text


class ToolEntry(Section):
    entry: Entry
    """`module:attr.path` of the tool's function."""
    example: Args | None = None
    """Arguments with which it succeeds on the baseline."""
    writes: bool | None = None
    """Whether it changes a world. The probes hold it to this."""
    refusals: list[Annotated[str, AfterValidator(_pattern)]] = []
    """Regular expressions. A result that matches one is a refusal."""
    refusal_may_change: Names = []
    """Tables that a refused call may write to, such as an audit log."""


def _command(raw: Any, reading: Reading) -> str:
    return reading.validate(str, reading.scope.expand(raw, reading.place, quote=as_shell))


class AgentEntry(Section):
    entry: Entry | None = None
    """`module:function`, which takes the message and returns the reply."""
    command: Annotated[Written[str], written(_command, str)] | None = None
    """A shell command, which reads the message from standard input and prints the reply."""
    args: Args | None = None
    """More keyword arguments for `entry`."""
    env: Env | None = None

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if exactly_one(self, "an agent", ("entry", "command")) != "entry" and self.args:
            raise ValueError("args goes with entry. Write a command's arguments in the command.")
        return self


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


class ContractFile(Section):
    """The agent's runtime, worlds, tools and entrypoints."""

    version: Version
    runtime: Runtime = Runtime()
    vars: dict[str, Any] = {}
    """Values for `${…}`, which a scenario may override."""
    worlds: dict[str, Annotated[WorldEntry, read_by(_world, Any)]] = {}
    tools: dict[str, Annotated[ToolEntry, BeforeValidator(_short, json_schema_input_type=ToolEntry | str)]] = {}
    agents: dict[str, Annotated[AgentEntry, BeforeValidator(_short, json_schema_input_type=AgentEntry | str)]] = {}
    """The first is the default."""
    limits: Limits = Limits()
    probes: Probes = Probes()
    goals: dict[str, Annotated[Written[AnyCheck], read_by(_goal, CheckSlot)]] = {}
    """Named checks that scenarios share."""
