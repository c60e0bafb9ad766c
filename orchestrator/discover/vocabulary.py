"""What the installed detectors say that a library's name means."""

from collections.abc import Iterable

from orchestrator.plugin.frameworks import Framework


class Vocabulary:
    def __init__(self, frameworks: Iterable[type[Framework]]) -> None:
        self._frameworks = list(frameworks)
        self.packages = {package.partition(".")[0] for one in self._frameworks for package in one.packages}
        self.registrars = {name for one in self._frameworks for name in one.registrars}
        self.takers = {name: position for one in self._frameworks for name, position in one.takers.items()}
        self.keys = {name: key for one in self._frameworks for name, key in one.keys.items()}

    def _find(self, role: str, dotted: str) -> tuple[type[Framework], str] | None:
        for framework in self._frameworks:
            if dotted.startswith(tuple(f"{package}." for package in framework.packages)):
                for name in getattr(framework, role):
                    if dotted.endswith(f".{name}"):
                        return framework, name
        return None

    def means(self, role: str, dotted: str) -> bool:
        """`role` is an attribute of `Framework`."""
        return self._find(role, dotted) is not None

    def context_argument(self, dotted: str) -> str | None:
        """The argument of a run that ends up in this context, or in this agent's."""
        found = self._find("contexts", dotted) or self._find("agents", dotted)
        return found[0].context_argument if found else None

    def body_of(self, base: str) -> str | None:
        """The method that does the work, in a subclass of this base."""
        found = self._find("tool_classes", base)
        return found[0].tool_classes[found[1]] if found else None
