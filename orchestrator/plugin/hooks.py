"""The hooks. A plugin is a module that implements some, named by an entry point in the group `orch`."""

from collections.abc import Iterable

import pluggy

from .checks import Check
from .faults import Fault
from .frameworks import Framework
from .kinds import Kind
from .models import ModelProtocol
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
    """Agent frameworks. All are used, and of two that claim a name or an object, the earlier one has it."""


@_hookspec
def orch_model_protocols() -> Iterable[type[ModelProtocol]]:  # type: ignore[empty-body]
    """Return the classes of the model APIs that the plugin adds. This is called once, with no arguments, as it loads.

    `model.providers.NAME.api` selects a protocol by its `id`. The gateway, the simulated user, the judge and
    `orch draft` then speak it.
    """


@_hookspec
def orch_reporters() -> Iterable[type[Reporter]]:  # type: ignore[empty-body]
    """Reporters. `--report ID=FILE` selects one by its `id`."""
