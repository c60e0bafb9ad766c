"""What the installed frameworks say that a library's name means."""

from collections.abc import Iterable
from typing import Literal

from orchestrator.plugin.frameworks import Framework

Role = Literal["agents", "contexts", "holders", "servers", "tool_classes", "tool_makers"]
"""An attribute of `Framework` that lists names in its library."""


class Vocabulary:
    """The names of all the installed frameworks together. `Framework` documents each attribute."""

    def __init__(self, frameworks: Iterable[type[Framework]]) -> None:
        self._frameworks = list(frameworks)
        self.packages: set[str] = set()
        self.registrars: set[str] = set()
        self.takers: dict[str, int] = {}
        self.keys: dict[str, str] = {}
        for framework in self._frameworks:
            self.packages.update(package.partition(".")[0] for package in framework.packages)
            self.registrars.update(framework.registrars)
            self.takers.update(framework.takers)
            self.keys.update(framework.keys)

    def means(self, role: Role, dotted: str) -> bool:
        """Say whether some framework gives this role to the dotted name."""
        return self._find(role, dotted) is not None

    def context_argument(self, dotted: str) -> str | None:
        """Return the argument of a run that ends up in this context, or in this agent's context."""
        found = self._find("contexts", dotted) or self._find("agents", dotted)
        if found is None:
            return None
        framework, _ = found
        return framework.context_argument

    def body_of(self, base: str) -> str | None:
        """Return the name of the method that does a tool's work, in a subclass of this base."""
        found = self._find("tool_classes", base)
        if found is None:
            return None
        framework, name = found
        return framework.tool_classes[name]

    def _find(self, role: Role, dotted: str) -> tuple[type[Framework], str] | None:
        for framework in self._frameworks:
            if dotted.startswith(tuple(f"{package}." for package in framework.packages)):
                for name in getattr(framework, role):
                    if dotted.endswith(f".{name}"):
                        return framework, name
        return None
