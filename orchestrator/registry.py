"""Finds the installed plugins. One that is faulty is named and left out, and the rest go on working."""

import inspect
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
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
        accepted: dict[tuple[str, str], tuple[dict[str, Any], type]] = {}
        for hook, base, attribute, table in tables:
            for offered in (one for answer in getattr(manager.hook, hook)() for one in answer):
                if not (isinstance(offered, type) and issubclass(offered, base)):
                    raise TypeError(f"{hook} gave {offered!r}, which is not a subclass of {base.__name__}")
                if inspect.isabstract(offered):
                    missing = ", ".join(sorted(getattr(offered, "__abstractmethods__", ())))
                    raise TypeError(f"{offered.__name__} does not implement {missing}")
                name = getattr(offered, attribute, None)
                if not name or not isinstance(name, str):
                    raise TypeError(f"{offered.__name__} has no {attribute}")
                if name in table or (hook, name) in accepted:
                    owner = self.providers[table[name]] if name in table else provider
                    raise ValueError(f"the {attribute} {name} is taken by {owner}")
                accepted[hook, name] = table, offered
        for (_, name), (table, offered) in accepted.items():
            table[name], self.providers[offered] = offered, provider


@cache
def installed() -> Registry:
    registry = Registry()
    # Ours come first only so that, of two with one id, the newcomer is the one named.
    points = sorted(entry_points(group="orch"), key=lambda p: (not p.dist or p.dist.name != _OURS, p.name))
    for point in points:
        provider = f"{point.dist.name} {point.dist.version}" if point.dist else point.name
        try:
            registry.add(point.load(), provider)
        except (Exception, SystemExit) as error:
            registry.problems.append(
                f"The plugin {point.value} ({provider}) is faulty: {type(error).__name__}: {error}"
            )
    return registry
