"""Finds the installed plugins. One that is faulty is named and left out, and the rest go on working."""

import inspect
import sys
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import pluggy

from orchestrator.plugin import hooks
from orchestrator.plugin.checks import Check
from orchestrator.plugin.faults import Fault
from orchestrator.plugin.frameworks import Framework
from orchestrator.plugin.kinds import Kind
from orchestrator.plugin.models import ModelProtocol
from orchestrator.plugin.probes import ProbeSuite
from orchestrator.plugin.reporters import Reporter

_OURS = "orch-sandbox"


@dataclass
class Registry:
    kinds: dict[str, type[Kind[Any]]] = field(default_factory=dict)
    suites: dict[str, type[ProbeSuite]] = field(default_factory=dict)
    checks: dict[str, type[Check]] = field(default_factory=dict)
    faults: dict[str, type[Fault]] = field(default_factory=dict)
    reporters: dict[str, type[Reporter]] = field(default_factory=dict)
    frameworks: dict[str, type[Framework]] = field(default_factory=dict)
    protocols: dict[str, type[ModelProtocol]] = field(default_factory=dict)
    providers: dict[type, str] = field(default_factory=dict)
    """The distribution and version that each class came from."""
    problems: list[str] = field(default_factory=list)

    def add(self, plugin: object, provider: str) -> None:
        """Takes all that the plugin offers, or raises and takes none of it."""
        manager = pluggy.PluginManager("orch")
        manager.add_hookspecs(hooks)
        manager.register(plugin)
        manager.check_pending()
        tables: list[tuple[str, type, str, dict[str, Any]]] = [
            ("orch_kinds", Kind, "id", self.kinds),
            ("orch_probe_suites", ProbeSuite, "id", self.suites),
            ("orch_checks", Check, "key", self.checks),
            ("orch_faults", Fault, "id", self.faults),
            ("orch_frameworks", Framework, "id", self.frameworks),
            ("orch_model_protocols", ModelProtocol, "id", self.protocols),
            ("orch_reporters", Reporter, "id", self.reporters),
        ]
        accepted: list[tuple[dict[str, Any], dict[str, type]]] = []
        for hook, base, attribute, table in tables:
            by_name: dict[str, type] = {}
            for answer in getattr(manager.hook, hook)():
                for offered in answer:
                    name = _name_of(offered, hook, base, attribute)
                    if name in table or name in by_name:
                        owner = self.providers[table[name]] if name in table else provider
                        raise ValueError(f"the {attribute} {name} is taken by {owner}")
                    by_name[name] = offered
            accepted.append((table, by_name))
        for table, by_name in accepted:
            table.update(by_name)
            self.providers.update(dict.fromkeys(by_name.values(), provider))

    def source_files(self) -> dict[str, list[Path]]:
        """Return the Python files of orch and of each plugin, by the name of their top-level package or module."""
        packages = {"orchestrator", *(plugin.__module__.partition(".")[0] for plugin in self.providers)}
        files = {}
        for name in sorted(packages):
            origin = getattr(sys.modules.get(name), "__file__", None)
            if origin and Path(origin).stem == "__init__":
                files[name] = sorted(Path(origin).parent.rglob("*.py"))
            elif origin:
                files[name] = [Path(origin)]
        for framework in self.frameworks.values():  # the modules that it sends to the sandbox may lie elsewhere
            own = files.setdefault(framework.__module__.partition(".")[0], [])
            own += [path for path in framework.inside if path not in own]
        return files


def _name_of(offered: object, hook: str, base: type, attribute: str) -> str:
    """Return the id or key of a class that a hook gave. Raise if the class cannot be used."""
    if not (isinstance(offered, type) and issubclass(offered, base)):
        raise TypeError(f"{hook} gave {offered!r}, which is not a subclass of {base.__name__}")
    if inspect.isabstract(offered):
        missing = ", ".join(sorted(getattr(offered, "__abstractmethods__", ())))
        raise TypeError(f"{offered.__name__} does not implement {missing}")
    name = getattr(offered, attribute, None)
    if not name or not isinstance(name, str):
        raise TypeError(f"{offered.__name__} has no {attribute}")
    return name


def _ours_first(point: EntryPoint) -> tuple[bool, str]:
    """The order matters only so that, of two plugins with one id, the newcomer is the one named."""
    is_ours = point.dist is not None and point.dist.name == _OURS
    return not is_ours, point.name


@cache
def installed() -> Registry:
    registry = Registry()
    for point in sorted(entry_points(group="orch"), key=_ours_first):
        provider = f"{point.dist.name} {point.dist.version}" if point.dist else point.name
        try:
            registry.add(point.load(), provider)
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            registry.problems.append(f"The plugin {point.value} ({provider}) is faulty: {cause}")
    return registry
