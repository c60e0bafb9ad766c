"""What is found when the tools are loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from orchestrator.contract.document import Place
from orchestrator.contract.entrypoints import ToolEntry
from orchestrator.contract.load import Contract
from orchestrator.formats.json_schema import properties_of, types_of
from orchestrator.wording import suggest

from .lease import Lease


def _require_inject_keys_taken(tools: Mapping[str, ToolEntry], found: Mapping[str, Mapping[str, Any]]) -> None:
    """A key of `inject` that comes from `tool_defaults` need only be taken by one tool."""
    is_taken: dict[tuple[Place, str], bool] = {}
    for name, tool in tools.items():
        if not tool.inject:
            continue
        for key in tool.inject.preview:
            where = tool.inject_place(key), key
            is_taken[where] = is_taken.get(where, False) or key not in found[name].get("untaken", ())
    for (place, key), taken in is_taken.items():
        if not taken:
            raise place.error(f"inject: neither the tool nor a factory has a parameter {key}. Rename it, or remove it.")


def _require_free_text_taken(contract: Contract, found: Mapping[str, Mapping[str, Any]]) -> None:
    """A name that comes from `tool_defaults` need not be every tool's."""
    for name, tool in contract.file.tools.items():
        written = contract.raw["tools"][name]
        arguments = properties_of(found[name].get("schema"))
        if not (arguments and isinstance(written, dict) and "free_text" in written):
            continue
        for argument in (path.partition(".")[0] for path in tool.free_text):
            if argument not in arguments:
                place = contract.reading.at(contract.raw, "tools", name, "free_text").place
                raise place.error(f"free_text: {name} takes no {argument}. {suggest(argument, arguments)}")


def _with_contracts_arguments(contract: Contract, name: str, found: dict[str, Any]) -> dict[str, Any]:
    """Lay the contract's `arguments` over the tool's own schema, which they must not contradict."""
    tool = contract.file.tools.get(name)
    if not (tool and tool.arguments and "schema" in found):
        return found
    properties = dict(found["schema"].get("properties", {}))
    written = contract.raw["tools"][name]
    come_from_defaults = not (isinstance(written, dict) and "arguments" in written)
    takes_anything = not properties and tool.dispatch
    for argument, facts in tool.arguments.items():
        place = contract.reading.at(contract.raw, "tools", name, "arguments", argument).place
        if argument not in properties and come_from_defaults:
            continue
        if argument not in properties and not takes_anything:
            raise place.error(f"{name} takes no {argument}. {suggest(argument, properties)}")
        real_types = types_of(properties.get(argument))
        wrong_types = types_of(facts) - real_types
        if "number" in real_types:
            wrong_types -= {"integer"}
        if real_types and wrong_types:
            raise place.error(f"{argument} of {name} is {' or '.join(sorted(real_types))}, not {min(wrong_types)}")
        properties[argument] = {**properties.get(argument, {}), **facts}
    return {**found, "schema": {**found["schema"], "properties": properties}}


@dataclass(frozen=True)
class Toolbox:
    found: Mapping[str, Mapping[str, Any]]
    """For each tool, its `schema`, with its `site` or `world`, or why it is `unreachable`."""
    import_changes: list[str]
    """The tables that importing them changes."""

    @classmethod
    def inspect(cls, lease: Lease) -> "Toolbox":
        lease.begin()
        found = {}
        for name in lease.tools.gated():
            found[name] = _with_contracts_arguments(lease.contract, name, lease.tools.load(name))
        _require_inject_keys_taken(lease.contract.file.tools, found)
        _require_free_text_taken(lease.contract, found)
        return cls(found, sorted({change.table for change in lease.excuses.as_set_up}))

    def schema_of(self, tool: str) -> Mapping[str, Any]:
        """Return the JSON Schema of a tool's arguments, which is empty if it is not known."""
        return self.found.get(tool, {}).get("schema") or {}

    def defaults_of(self, tool: str) -> dict[str, Any]:
        """Return the values that a tool is known to take for the arguments that a call leaves out."""
        properties = properties_of(self.schema_of(tool))
        declared = {
            name: one["default"] for name, one in properties.items() if isinstance(one, dict) and "default" in one
        }
        return {**self.found.get(tool, {}).get("defaults", {}), **declared}

    @property
    def sites(self) -> list[dict[str, Any]]:
        """The function bodies to tap, each with the tools that it stands behind."""
        sites: dict[tuple[Any, ...], dict[str, Any]] = {}
        for name, tool in self.found.items():
            if "site" in tool:
                site = sites.setdefault(tuple(tool["site"].values()), {**tool["site"], "tools": []})
                site["tools"].append({"name": name, **{key: tool[key] for key in ("hidden", "bound", "dispatch")}})
        return list(sites.values())
