"""What it is for a tool of a definition to be found in the repo."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.discover.findings import FoundTool
from orchestrator.discover.routes import Route


@dataclass(frozen=True)
class Match:
    """The code that answers a tool, and where it disagrees with the definition."""

    tool: FoundTool
    call_differences: Sequence[str]
    """The differences in the tool's name, its route or its envelope."""
    argument_differences: Sequence[str]
    route: Route | None = None
    envelope: str = ""


def loose_name(name: str) -> str:
    """Return a form of a name that is the same for getOrder, get_order and get-order."""
    return re.sub(r"[\W_]", "", name).lower()
