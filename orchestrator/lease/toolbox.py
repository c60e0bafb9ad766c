"""What is found when the tools are loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from orchestrator.contract.document import Place
from orchestrator.contract.entrypoints import ToolEntry
from orchestrator.contract.load import Contract
from orchestrator.formats.json_schema import types_of
from orchestrator.wording import suggest

from .lease import Lease


def _require_taken(tools: Mapping[str, ToolEntry], found: Mapping[str, Mapping[str, Any]]) -> None:
    """A key of `inject` that comes from `tool_defaults` need only be taken by one tool."""
    takers: dict[tuple[Place, str], list[bool]] = {}
    for name, tool in tools.items():
        for key in tool.inject.preview if tool.inject else ():
            takers.setdefault((tool.inject_place(key), key), []).append(key not in found[name].get("untaken", ()))
    for (place, key), taken in takers.items():
        if not any(taken):
            raise place.error(f"inject: neither the tool nor a factory has a parameter {key}. Rename it, or remove it.")


def _narrowed(contract: Contract, name: str, found: dict[str, Any]) -> dict[str, Any]:
    """With the contract's `arguments` laid over the tool's own schema, which they must not contradict."""
    tool = contract.file.tools.get(name)
    if not (tool and tool.arguments and "schema" in found):
        return found
    own, written = dict(found["schema"].get("properties", {})), contract.raw["tools"][name]
    is_shared, is_open = not (isinstance(written, dict) and "arguments" in written), not own and tool.dispatch
    for argument, facts in tool.arguments.items():
        place = contract.reading.at(contract.raw, "tools", name, "arguments", argument).place
        if argument not in own and is_shared:
            continue
        if argument not in own and not is_open:
            raise place.error(f"{name} takes no {argument}. {suggest(argument, own)}")
        real, said = types_of(own.get(argument)), types_of(facts)
        if real and (wrong := said - real - {"integer" * ("number" in real)}):
            raise place.error(f"{argument} of {name} is {' or '.join(sorted(real))}, not {min(wrong)}")
        own[argument] = {**own.get(argument, {}), **facts}
    return {**found, "schema": {**found["schema"], "properties": own}}


@dataclass(frozen=True)
class Toolbox:
    found: Mapping[str, Mapping[str, Any]]
    """For each tool, its `schema`, with its `site` or `world`, or why it is `unreachable`."""
    import_changes: list[str]
    """The tables that importing them changes."""

    @classmethod
    def inspect(cls, lease: Lease) -> "Toolbox":
        lease.begin()
        found = {name: _narrowed(lease.contract, name, lease.tools.load(name)) for name in lease.tools.gated()}
        _require_taken(lease.contract.file.tools, found)
        return cls(found, sorted({change.table for change in lease.changes()}))

    def schema_of(self, tool: str) -> Mapping[str, Any]:
        """Return the JSON Schema of a tool's arguments, which is empty if it is not known."""
        return self.found.get(tool, {}).get("schema") or {}

    @property
    def sites(self) -> list[dict[str, Any]]:
        """The function bodies to tap, each with the tools that it stands behind."""
        sites: dict[tuple[Any, ...], dict[str, Any]] = {}
        for name, tool in self.found.items():
            if "site" in tool:
                site = sites.setdefault(tuple(tool["site"].values()), {**tool["site"], "tools": []})
                site["tools"].append({"name": name, **{key: tool[key] for key in ("hidden", "bound", "dispatch")}})
        return list(sites.values())
