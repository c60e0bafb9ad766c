"""What the source says now that an edited contract does not."""

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.contract.document import Fields
from orchestrator.contract.load import read_env
from orchestrator.errors import InputError

from .findings import Draft, Keys

_REACHING_KEYS = ("entry", "from", "dispatch", "http")


def drift(contract: Mapping[str, Any], draft: Draft) -> Iterator[str]:
    """Yield a sentence for each difference. Examples, waivers and other additions are the user's, and are no drift."""
    worlds = [world for world in _section(contract, "worlds").values() if isinstance(world, dict)]
    yield from _tool_drift(contract, draft)
    yield from _variable_drift(_section(contract, "runtime"), worlds, draft)
    yield from _world_drift(worlds, draft)


def _section(parent: Mapping[str, Any], key: str) -> Keys:
    """The contract has not been validated, so a section may be anything."""
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def _tools(contract: Mapping[str, Any]) -> dict[str, Keys]:
    tools = {}
    for name, written in _section(contract, "tools").items():
        keys = dict(_section(contract, "tool_defaults"))
        if isinstance(written, str):
            keys["entry"] = written
        elif isinstance(written, dict):
            keys.update(written)
        tools[name] = keys
    return tools


def _how_reached(tool: Keys) -> str:
    for key in _REACHING_KEYS:
        if key in tool:
            return f"{key}: {tool[key]}"
    return ""


def _tool_drift(contract: Mapping[str, Any], draft: Draft) -> Iterator[str]:
    written = _tools(contract)
    found = _tools(draft.contract)
    for name, keys in found.items():
        where = draft.sources["tools", name]
        if name not in written:
            yield f"the source has the tool {name} ({where}), and the contract does not"
            continue
        in_source = _how_reached(keys)
        in_contract = _how_reached(written[name])
        if in_source and in_contract and in_source != in_contract:
            yield f"the source reaches {name} by `{in_source}` ({where}), and the contract by `{in_contract}`"
    for name in written:
        if name not in found:
            yield f"the contract has the tool {name}, which was not found in the source"


def _variable_drift(runtime: Keys, worlds: list[Keys], draft: Draft) -> Iterator[str]:
    provided: set[str] = set()
    for section in (runtime, *worlds):
        provided.update(_section(section, "env"))
    passed = runtime.get("pass_env") or []
    if not isinstance(passed, list):
        passed = [passed]
    provided.update(map(str, passed))
    env_file = runtime.get("env_file")
    if isinstance(runtime, Fields) and isinstance(env_file, str):
        try:
            provided.update(read_env(runtime.places["env_file"].file.parent / env_file))
        except InputError as error:
            yield f"the contract's env_file sets nothing: {error}"
    for name, source in _variables_read(draft):
        if name not in provided:
            where = source.split()[0]
            yield f"the source reads the variable {name} ({where}), and the contract does not set it"


def _variables_read(draft: Draft) -> Iterator[tuple[str, str]]:
    """Yield each variable that the draft sets or passes on, with the source of that finding."""
    for path, source in draft.sources.items():
        match path:
            case ("runtime", "pass_env", index):
                yield draft.get("runtime", "pass_env")[index], source
            case (*_, "env", name):
                yield str(name), source


def _world_drift(worlds: list[Keys], draft: Draft) -> Iterator[str]:
    kinds = [world.get("kind") for world in worlds]
    for name, world in draft.get("worlds").items():
        if world["kind"] not in kinds:
            where = draft.sources["worlds", name, "kind"]
            yield f"the source uses {world['kind']} ({where}), and the contract has no such world"
