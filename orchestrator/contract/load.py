"""Loads `orch.yaml`, and checks what its parts say of each other."""

import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from orchestrator.errors import InputError
from orchestrator.formats.documents import MAX_BYTES
from orchestrator.formats.text import read_text
from orchestrator.plugin.checks import Check
from orchestrator.registry import Registry
from orchestrator.wording import suggest

from .checks import AnyCheck
from .document import Fields, Place, parse_yaml, read_yaml, shown
from .entrypoints import ToolKeys, with_defaults
from .model import ContractFile
from .paths import alike
from .reading import Reading, Written
from .scope import Scope
from .steps import Step, check_steps, require_known, saved_names

FILE_NAMES = ("orch.yaml", "orch.yml")


class _AnyName(list[str]):
    def __contains__(self, _: object) -> bool:
        return True


@dataclass(frozen=True)
class Contract:
    repo: Path
    file: ContractFile
    raw: Fields
    reading: Reading
    """Its scope has the vars, and knows the worlds' placeholders by name."""
    file_env: dict[str, str]

    @property
    def tool_names(self) -> Collection[str]:
        """A world that serves tools may offer more than the contract lists. Those are checked once it is built."""
        open_ended = self.has_services
        open_ended |= not self.file.tools and any(agent.external for agent in self.file.agents.values())
        return _AnyName(self.file.tools) if open_ended else self.file.tools

    @property
    def has_services(self) -> bool:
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
        return {name: world.kind.uses(world.options) for name, world in self.file.worlds.items()}

    @cached_property
    def order(self) -> list[str]:
        """The worlds, each after those that it uses, and otherwise as they are written."""
        ordered: dict[str, None] = {}

        def visit(name: str, path: list[str]) -> None:
            options = self.file.worlds[name].written_options
            if name in path:
                raise options.place.error(f"these worlds use each other in a circle: {' → '.join([*path, name])}")
            for other in self.uses[name] if name not in ordered else ():
                require_known(other, self.file.worlds, "world", options)
                visit(other, [*path, name])
            ordered[name] = None

        for name in self.file.worlds:
            visit(name, [])
        return list(ordered)

    def refusals(self, tool: str) -> list[str]:
        return self.file.tools[tool].refusals if tool in self.file.tools else []

    @property
    def agents_worlds(self) -> list[str]:
        return sorted({agent.world for agent in self.file.agents.values() if agent.world})

    def requires(self, tool: str) -> list[Written[Step]]:
        """The tool that `tool_defaults` has all others wait for does not wait for itself."""
        steps = self.file.tools[tool].requires if tool in self.file.tools else []
        own = self.raw["tools"][tool] if steps else None
        if isinstance(own, dict) and "requires" in own:
            return steps
        return list(takewhile(lambda step: step.preview.call != tool, steps))

    def check_names(self, check: Written[AnyCheck]) -> None:
        require_known(check.preview.world, self.file.worlds, "world", check)
        for tool in check.preview.tools() if isinstance(check.preview, Check) else ():
            require_known(None if "${" in tool else tool, self.tool_names, "tool", check)


def contract_path(repo: Path) -> Path:
    """Where it is, or would be written."""
    if not repo.is_dir():
        raise InputError(f"{repo} is not a folder. Give the agent's repository with --repo.")
    found = [repo / name for name in FILE_NAMES if (repo / name).exists()]
    if len(found) > 1:
        raise InputError(f"{shown(repo)} has both orch.yaml and orch.yml. Keep one.")
    others = [one for one in alike(repo, *FILE_NAMES, "orch.yaml.txt", "orch.yml.txt") if one not in FILE_NAMES]
    if not found and others:
        raise InputError(f"{shown(repo / others[0])}: the contract's name is orch.yaml, exactly. Rename it.")
    return found[0] if found else repo / FILE_NAMES[0]


def _mapping(raw: Any, key: str) -> dict[str, Any]:
    value = raw.get(key)
    return value if isinstance(value, dict) else {}


def load_contract(repo: Path, registry: Registry, now: datetime, text: str | None = None) -> Contract:
    """`text` stands in for the file, so that a draft is tried before it is written."""
    start = Place(contract_path(repo))
    if text is None and not start.file.exists():
        raise InputError(
            f"there is no orch.yaml in {repo}. `orch provision` writes one from the source. "
            "Or give the agent's repository with --repo."
        )
    raw = read_yaml(start.file) if text is None else parse_yaml(start.file, text)
    if not isinstance(raw, Fields):
        raise start.error("a contract is a mapping of keys, starting with `version: 1`")
    worlds = {}
    for name, world in _mapping(raw, "worlds").items():
        place = raw["worlds"].places[name]
        if not re.fullmatch(r"[^\W\d_][\w-]*", name):
            raise place.error(f"{name!r} cannot name a world. Start with a letter, then use letters, digits, _ and -.")
        if name in _mapping(raw, "vars"):
            raise place.error(f"{name} names both a world and a var, so ${{{name}}} is ambiguous. Rename one.")
        kind = registry.kinds.get(str(world.get("kind"))) if isinstance(world, dict) else None
        worlds[name] = kind.placeholders if kind else None
    scope = Scope(now).with_defaults(_mapping(raw, "vars"), start).expecting(worlds)
    first = Reading(start, scope.expecting(saved_names(raw)), registry)
    if isinstance(raw.get("tool_defaults"), dict):  # by themselves, or a mistake would be told once for each tool
        first.at(raw, "tool_defaults").validate(ToolKeys, raw["tool_defaults"])
    file = first.validate(ContractFile, with_defaults(raw))
    backslashed = frozenset(name for name, world in file.worlds.items() if world.kind.backslash_escapes)
    reading = Reading(start, replace(scope, world=next(iter(worlds), None), backslashed=backslashed), registry)
    contract = Contract(repo, file, raw, reading, _runtime_files(repo, file, reading, raw))
    _check_names(contract)
    return contract


def _runtime_files(repo: Path, file: ContractFile, reading: Reading, raw: Fields) -> dict[str, str]:
    """Check that the runtime's files exist, and read its `env_file`."""
    for key, exists in (("root", Path.is_dir), ("install", Path.is_file), ("env_file", Path.is_file)):
        path = getattr(file.runtime, key)
        if path and not exists(repo / path):
            what = "folder" if key == "root" else "file"
            raise reading.at(raw, "runtime", key).place.error(
                f"{key}: there is no {what} {path}. Paths are relative to orch.yaml."
            )
    return read_env(repo / file.runtime.env_file) if file.runtime.env_file else {}


def read_env(path: Path) -> dict[str, str]:
    """Values are taken as written: expanding `${NAME}` would let the user's own environment in."""
    from dotenv.parser import parse_stream

    values = {}
    for binding in parse_stream(io.StringIO(read_text(path, MAX_BYTES))):
        if binding.error:
            text = binding.original.string
            line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            raise Place(path, line).error("not of the form NAME=value. Close its quotes, or start it with #.")
        if binding.key and binding.value is not None:
            values[binding.key] = binding.value
    return values


def _check_entrypoints(contract: Contract) -> None:
    worlds = contract.file.worlds
    for section in ("tools", "agents"):
        for name, entry in getattr(contract.file, section).items():
            served_by = getattr(entry, "world", None)
            injected = [
                source[6:]
                for source in (entry.inject.preview.values() if entry.inject else ())
                if str(source).startswith("world:")
            ]
            place = contract.reading.at(contract.raw, section, name, "world" if served_by else "inject").place
            for world in filter(None, (served_by, *injected)):
                if world not in worlds:
                    raise place.error(f"the contract has no world {world}. {suggest(world, worlds)}")
            if served_by and section == "agents" and "url" not in worlds[served_by].kind.placeholders:
                raise place.error(
                    f"a {worlds[served_by].kind.id} world serves no HTTP. Give the agent's `run` instead."
                )
            if served_by and not worlds[served_by].kind.serves_tools:
                raise place.error(
                    f"a {worlds[served_by].kind.id} world serves no tools. Give the tool's `entry` instead."
                )


def _check_names(contract: Contract) -> None:
    file = contract.file
    _check_entrypoints(contract)
    for world in map(file.worlds.__getitem__, contract.order):
        check_steps(world.keys.build, contract.tool_names, file.worlds)
    for tool in file.tools.values():
        check_steps(tool.requires, contract.tool_names, file.worlds)
    for sequence in file.probes.sequences:
        check_steps(sequence.calls, contract.tool_names, file.worlds, ("call",))
        require_known(sequence.world, file.worlds, "world", sequence.calls[0])
        if [other.name for other in file.probes.sequences].count(sequence.name) > 1:
            raise sequence.calls[0].place.error(f"two sequences are named {sequence.name!r}. Rename one.")
    for name, rule in file.rules.items():
        if rule.tool and rule.tool not in contract.tool_names:
            place = contract.reading.at(contract.raw, "rules", name, "tool").place
            raise place.error(f"the contract has no tool {rule.tool}. {suggest(rule.tool, file.tools)}")
    for goal in file.goals.values():
        if not isinstance(goal.preview, Check):
            raise goal.place.error("a goal is a check of its own, not another goal or same_as_solution")
        contract.check_names(goal)
