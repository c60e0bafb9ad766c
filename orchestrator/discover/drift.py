"""What the source says now that an edited contract does not."""

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.contract.document import Fields
from orchestrator.contract.load import read_env
from orchestrator.errors import InputError

from .found import Draft

_WAYS_IN = ("entry", "from", "dispatch", "http")


def _section(contract: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = contract.get(key)
    return value if isinstance(value, dict) else {}


def _tools(contract: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    defaults = _section(contract, "tool_defaults")
    return {
        name: {**defaults, **({"entry": keys} if isinstance(keys, str) else keys if isinstance(keys, dict) else {})}
        for name, keys in _section(contract, "tools").items()
    }


def _way_in(keys: Mapping[str, Any]) -> str:
    return next((f"{key}: {keys[key]}" for key in _WAYS_IN if key in keys), "")


def drift(contract: Mapping[str, Any], draft: Draft) -> Iterator[str]:
    """Examples, waivers and other additions are the user's, and are no drift."""
    written, found = _tools(contract), _tools(draft.contract)
    for name, keys in found.items():
        where = draft.sources["tools", name]
        if name not in written:
            yield f"the source has the tool {name} ({where}), and the contract does not"
        elif "" != _way_in(keys) != _way_in(written[name]) != "":
            now, was = _way_in(keys), _way_in(written[name])
            yield f"the source reaches {name} by `{now}` ({where}), and the contract by `{was}`"
    yield from (
        f"the contract has the tool {name}, which was not found in the source" for name in written if name not in found
    )
    worlds = [world for world in _section(contract, "worlds").values() if isinstance(world, dict)]
    runtime = _section(contract, "runtime")
    names = runtime.get("pass_env") or []
    variables = {name for part in (runtime, *worlds) for name in _section(part, "env")}
    variables |= set(map(str, names if isinstance(names, list) else [names]))
    if isinstance(runtime, Fields) and isinstance(file := runtime.get("env_file"), str):
        try:
            variables.update(read_env(runtime.places["env_file"].file.parent / file))
        except InputError as error:
            yield f"the contract's env_file sets nothing: {error}"
    for path, where in draft.sources.items():
        value = draft.get(*map(str, path[:2]))[path[2]] if path[:2] == ("runtime", "pass_env") else path[-1]
        if (path[-2:-1] == ("env",) or path[:2] == ("runtime", "pass_env")) and value not in variables:
            yield f"the source reads the variable {value} ({where.split()[0]}), and the contract does not set it"
    for name, world in draft.get("worlds").items():
        if world["kind"] not in [one.get("kind") for one in worlds]:
            where = draft.sources["worlds", name, "kind"]
            yield f"the source uses {world['kind']} ({where}), and the contract has no such world"
