"""What is found when the tools are loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .lease import Lease


@dataclass(frozen=True)
class Toolbox:
    found: Mapping[str, Mapping[str, Any]]
    """For each tool, its `schema`, with its `site` or `world`, or why it is `unreachable`."""
    import_changes: list[str]
    """The tables that importing them changes."""

    @classmethod
    def inspect(cls, lease: Lease) -> "Toolbox":
        lease.begin()
        found = {name: lease.tools.load(name) for name in lease.tools.gated()}
        return cls(found, sorted({change.table for change in lease.changes()}))

    @property
    def sites(self) -> list[dict[str, Any]]:
        """The function bodies to tap, each with the tools that it stands behind."""
        sites: dict[tuple[Any, ...], dict[str, Any]] = {}
        for name, tool in self.found.items():
            if "site" in tool:
                site = sites.setdefault(tuple(tool["site"].values()), {**tool["site"], "tools": []})
                site["tools"].append({"name": name, **{key: tool[key] for key in ("hidden", "bound", "dispatch")}})
        return list(sites.values())
