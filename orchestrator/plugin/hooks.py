"""The hooks. A plugin is a module that implements some, named by an entry point in the group `orch`."""

from collections.abc import Iterable

import pluggy

from .checks import Check
from .faults import Fault
from .frameworks import Framework
from .kinds import Kind
from .probes import ProbeSuite
from .reporters import Reporter

hookimpl = pluggy.HookimplMarker("orch")
_hookspec = pluggy.HookspecMarker("orch")


@_hookspec
def orch_kinds() -> Iterable[type[Kind]]:  # type: ignore[type-arg,empty-body]
    """World kinds. A contract selects one by its `id`."""


@_hookspec
def orch_probe_suites() -> Iterable[type[ProbeSuite]]:  # type: ignore[empty-body]
    """Probe suites. The gate runs every one that is installed."""


@_hookspec
def orch_checks() -> Iterable[type[Check]]:  # type: ignore[empty-body]
    """Types of check. A scenario selects one by its `key`."""


@_hookspec
def orch_faults() -> Iterable[type[Fault]]:  # type: ignore[empty-body]
    """Kinds of fault. A scenario, or `--fault`, selects one by its `id`."""


@_hookspec
def orch_frameworks() -> Iterable[type[Framework]]:  # type: ignore[empty-body]
    """Detectors of agent frameworks. Discovery uses every one that is installed."""


@_hookspec
def orch_reporters() -> Iterable[type[Reporter]]:  # type: ignore[empty-body]
    """Reporters. `--report ID=FILE` selects one by its `id`."""
