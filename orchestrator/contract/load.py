"""Loads `orch.yaml`, and checks what its parts say of each other."""

import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from orchestrator.errors import InputError
from orchestrator.formats.documents import MAX_BYTES
from orchestrator.formats.input_files import InputFiles
from orchestrator.formats.text import read_text
from orchestrator.plugin.checks import Check
from orchestrator.registry import Registry
from orchestrator.wording import suggest

from .checks import AnyCheck
from .clock import RunClock, When, run_clock
from .document import Fields, Place, parse_yaml, read_yaml, shown
from .entrypoints import AgentEntry, ToolEntry, ToolKeys, with_defaults
from .model import ContractFile
from .paths import alike
from .reading import Reading, Written
from .scope import Scope
from .steps import Step, check_steps, require_known, saved_names

FILE_NAMES = ("orch.yaml", "orch.yml")


class _AnyName(list[str]):
    """A list of the known names that also accepts every other name."""

    def __contains__(self, _: object) -> bool:
        return True


@dataclass(frozen=True)
class Contract:
    """A repo's `orch.yaml`, read and checked."""

    repo: Path
    file: ContractFile
    raw: Fields
    reading: Reading
    """Its scope has the vars, and knows the worlds' placeholders by name."""
    file_env: dict[str, str]
    """The variables in the runtime's `env_file`."""
    clock: RunClock

    @property
    def build_scope(self) -> Scope:
        """The scope at the time of the baseline, which an earlier run may have found already built."""
        scope = replace(self.reading.scope, now=self.clock.instant.built or self.clock.instant.now)
        return scope.with_defaults(_mapping(self.raw, "vars"), self.reading.place)

    @property
    def inputs(self) -> InputFiles:
        """The copies of the user's files, from which all that goes with this contract is read."""
        return self.reading.inputs

    @property
    def tool_names(self) -> Collection[str]:
        """The names by which a step, a check or a fault may refer to a tool.

        A world that serves tools may offer more than the contract lists, so those are checked once it is built. An
        external agent's tools need not be listed at all.
        """
        has_external_agent = any(agent.external for agent in self.file.agents.values())
        if self.has_services or (has_external_agent and not self.file.tools):
            return _AnyName(self.file.tools)
        return self.file.tools

    @property
    def has_services(self) -> bool:
        """Whether any world serves tools."""
        return any(world.kind.serves_tools for world in self.file.worlds.values())

    @property
    def stand_ins(self) -> list[str]:
        """The worlds that only stand in for a third party's service."""
        return [name for name, world in self.file.worlds.items() if world.kind.stands_in(world.options)]

    @property
    def connect_only(self) -> bool:
        """Whether every agent is external, so that nothing needs a sandbox."""
        return bool(self.file.agents) and all(agent.external for agent in self.file.agents.values())

    @cached_property
    def uses(self) -> dict[str, Sequence[str]]:
        """For each world, the other worlds that it uses."""
        return {name: world.kind.uses(world.options) for name, world in self.file.worlds.items()}

    @cached_property
    def order(self) -> list[str]:
        """The worlds, each after those that it uses, and otherwise as they are written."""
        ordered: list[str] = []

        def visit(name: str, path: list[str]) -> None:
            options = self.file.worlds[name].written_options
            if name in path:
                raise options.place.error(f"these worlds use each other in a circle: {' → '.join([*path, name])}")
            if name in ordered:
                return
            for other in self.uses[name]:
                require_known(other, self.file.worlds, "world", options)
                visit(other, [*path, name])
            ordered.append(name)

        for name in self.file.worlds:
            visit(name, [])
        return ordered

    def refusals(self, tool: str) -> list[str]:
        """Return the patterns that mark a result of this tool as a refusal."""
        if tool not in self.file.tools:
            return []
        return self.file.tools[tool].refusals

    @property
    def agents_worlds(self) -> list[str]:
        """The worlds whose services are agents."""
        return sorted({agent.world for agent in self.file.agents.values() if agent.world})

    def requires(self, tool: str) -> list[Written[Step]]:
        """Return the steps that come before a call of this tool in a probe."""
        if tool not in self.file.tools:
            return []
        steps = self.file.tools[tool].requires
        own_keys = self.raw["tools"][tool]
        if isinstance(own_keys, dict) and "requires" in own_keys:
            return steps
        # The tool that `tool_defaults` has all others wait for does not wait for itself.
        return list(takewhile(lambda step: step.preview.call != tool, steps))

    def check_names(self, check: Written[AnyCheck]) -> None:
        """Raise an error if a check names a world or a tool that the contract does not have."""
        require_known(check.preview.world, self.file.worlds, "world", check)
        if not isinstance(check.preview, Check):
            return
        for tool in check.preview.tools():
            if "${" not in tool:
                require_known(tool, self.tool_names, "tool", check)


def contract_path(repo: Path) -> Path:
    """Return where the repo's contract is, or where it would be written."""
    if not repo.is_dir():
        raise InputError(f"{repo} is not a folder. Give the agent's repository with --repo.")
    found = [repo / name for name in FILE_NAMES if (repo / name).exists()]
    if len(found) > 1:
        raise InputError(f"{shown(repo)} has both orch.yaml and orch.yml. Keep one.")
    if found:
        return found[0]
    for name in alike(repo, *FILE_NAMES, "orch.yaml.txt", "orch.yml.txt"):
        if name not in FILE_NAMES:
            raise InputError(f"{shown(repo / name)}: the contract's name is orch.yaml, exactly. Rename it.")
    return repo / FILE_NAMES[0]


def _mapping(raw: Any, key: str) -> dict[str, Any]:
    """Return the mapping under a key. Anything else counts as empty here, and validation reports it."""
    value = raw.get(key)
    return value if isinstance(value, dict) else {}


def load_contract(
    repo: Path, registry: Registry, when: When = None, text: str | None = None, inputs: InputFiles | None = None
) -> Contract:
    """Read and check the repo's contract. `text` stands in for the file, so a draft is tried before it is written."""
    start = Place(contract_path(repo))
    inputs = inputs or InputFiles()
    with inputs.in_use():
        raw = _read_document(repo, start, text)
    placeholders = _world_placeholders(raw, registry)
    clock = run_clock(raw, when)
    scope = Scope(clock.instant.now).with_defaults(_mapping(raw, "vars"), start).expecting(placeholders)
    file = _validate(raw, Reading(start, scope.expecting(saved_names(raw)), registry, inputs))

    default_world = next(iter(file.worlds), None)
    backslashed = frozenset(name for name, world in file.worlds.items() if world.kind.backslash_escapes)
    reading = Reading(start, replace(scope, world=default_world, backslashed=backslashed), registry, inputs)

    _check_runtime_paths(repo, file, reading, raw)
    file_env = {}
    if file.runtime.env_file:
        with inputs.in_use():
            file_env = read_env(repo / file.runtime.env_file)
    contract = Contract(repo, file, raw, reading, file_env, clock)
    _check_names(contract)
    _check_worlds_are_shared(contract)
    return contract


def _read_document(repo: Path, start: Place, text: str | None) -> Fields:
    if text is None and not start.file.exists():
        raise InputError(
            f"there is no orch.yaml in {repo}. `orch provision` writes one from the source. "
            "Or give the agent's repository with --repo."
        )
    raw = read_yaml(start.file) if text is None else parse_yaml(start.file, text)
    if not isinstance(raw, Fields):
        raise start.error("a contract is a mapping of keys, starting with `version: 1`")
    return raw


def _world_placeholders(raw: Fields, registry: Registry) -> dict[str, Sequence[str] | None]:
    """Check the worlds' names, and return each world's placeholders, or None where its kind is not known."""
    placeholders: dict[str, Sequence[str] | None] = {}
    for name, world in _mapping(raw, "worlds").items():
        place = raw["worlds"].places[name]
        if not re.fullmatch(r"[^\W\d_][\w-]*", name):
            raise place.error(f"{name!r} cannot name a world. Start with a letter, then use letters, digits, _ and -.")
        if name in _mapping(raw, "vars"):
            raise place.error(f"{name} names both a world and a var, so ${{{name}}} is ambiguous. Rename one.")
        placeholders[name] = None
        if isinstance(world, dict):
            kind = registry.kinds.get(str(world.get("kind")))
            if kind:
                placeholders[name] = kind.placeholders
    return placeholders


def _validate(raw: Fields, reading: Reading) -> ContractFile:
    # The defaults are first checked by themselves, or a mistake in them would be reported once for each tool.
    if isinstance(raw.get("tool_defaults"), dict):
        reading.at(raw, "tool_defaults").validate(ToolKeys, raw["tool_defaults"])
    return reading.validate(ContractFile, with_defaults(raw))


def _check_runtime_paths(repo: Path, file: ContractFile, reading: Reading, raw: Fields) -> None:
    def missing(key: str, what: str) -> InputError:
        path = getattr(file.runtime, key)
        place = reading.at(raw, "runtime", key).place
        return place.error(f"{key}: there is no {what} {path}. Paths are relative to orch.yaml.")

    runtime = file.runtime
    if runtime.root and not (repo / runtime.root).is_dir():
        raise missing("root", "folder")
    if runtime.install and not (repo / runtime.install).is_file():
        raise missing("install", "file")
    if runtime.env_file and not reading.inputs.is_file(repo / runtime.env_file):
        raise missing("env_file", "file")


def read_env(path: Path) -> dict[str, str]:
    """Read a file of NAME=value lines.

    Values are taken as written, since expanding `${NAME}` would let the user's own environment in.
    """
    from dotenv.parser import parse_stream

    values = {}
    for binding in parse_stream(io.StringIO(read_text(path, MAX_BYTES))):
        if binding.error:
            text = binding.original.string
            leading_space = text.removesuffix(text.lstrip())  # a binding starts with the blank lines before it
            line = binding.original.line + leading_space.count("\n")
            raise Place(path, line).error("not of the form NAME=value. Close its quotes, or start it with #.")
        if binding.key and binding.value is not None:
            values[binding.key] = binding.value
    return values


def _injected_worlds(entry: ToolEntry | AgentEntry) -> list[str]:
    if not entry.inject:
        return []
    sources = [str(source) for source in entry.inject.preview.values()]
    return [source.removeprefix("world:") for source in sources if source.startswith("world:")]


def _check_entrypoint(contract: Contract, section: str, name: str, entry: ToolEntry | AgentEntry) -> None:
    """Check that the worlds which a tool or an agent names exist, and can serve it."""
    worlds = contract.file.worlds
    key = "world" if entry.world else "inject"
    place = contract.reading.at(contract.raw, section, name, key).place
    for world in (entry.world, *_injected_worlds(entry)):
        if world and world not in worlds:
            raise place.error(f"the contract has no world {world}. {suggest(world, worlds)}")
    if not entry.world:
        return
    kind = worlds[entry.world].kind
    if isinstance(entry, AgentEntry) and "url" not in kind.placeholders:
        raise place.error(f"a {kind.id} world serves no HTTP. Give the agent's `run` instead.")
    if not kind.serves_tools:
        raise place.error(f"a {kind.id} world serves no tools. Give the tool's `entry` instead.")


def _check_worlds_are_shared(contract: Contract) -> None:
    """Refuse a process that would work on its own copy of a world. Whatever it did, orch would see no change."""
    file = contract.file
    for world in (name for name, entry in file.worlds.items() if entry.kind.in_one_process):
        cause = f"runs in a process of its own, so orch would not see what it does to the in-process world {world}"
        other_store = "keep the data in a store that processes share, such as sqlite or files"
        for name, agent in file.agents.items():
            if not agent.external and (agent.command or agent.http):
                place = contract.reading.at(contract.raw, "agents", name).place
                raise place.error(f"the agent {name} {cause}. Give its function as `entry`, or {other_store}.")
        for name, used in contract.uses.items():
            if world in used:
                place = contract.reading.at(contract.raw, "worlds", name, "uses").place
                raise place.error(f"the world {name} {cause}. List its tools by `entry`, or {other_store}.")


def _check_names(contract: Contract) -> None:
    """Check each name by which one part of the contract refers to another."""
    file = contract.file
    for name, tool in file.tools.items():
        _check_entrypoint(contract, "tools", name, tool)
    for name, agent in file.agents.items():
        _check_entrypoint(contract, "agents", name, agent)
    for name in contract.order:
        check_steps(file.worlds[name].keys.build, contract.tool_names, file.worlds)
    for tool in file.tools.values():
        check_steps(tool.requires, contract.tool_names, file.worlds)
    sequence_names = [sequence.name for sequence in file.probes.sequences]
    for sequence in file.probes.sequences:
        check_steps(sequence.calls, contract.tool_names, file.worlds, ("call",))
        require_known(sequence.world, file.worlds, "world", sequence.calls[0])
        if sequence_names.count(sequence.name) > 1:
            raise sequence.calls[0].place.error(f"two sequences are named {sequence.name!r}. Rename one.")
    for name, rule in file.rules.items():
        if rule.tool and rule.tool not in contract.tool_names:
            place = contract.reading.at(contract.raw, "rules", name, "tool").place
            raise place.error(f"the contract has no tool {rule.tool}. {suggest(rule.tool, file.tools)}")
    for goal in file.goals.values():
        if not isinstance(goal.preview, Check):
            raise goal.place.error("a goal is a check of its own, not another goal or same_as_solution")
        contract.check_names(goal)
