"""The built-in probe suites. They register as anyone's would."""

from orchestrator.plugin import ProbeSuite, hookimpl

from .canary import Canary
from .edge import Edge
from .happy import Happy
from .sequence import Sequences


@hookimpl
def orch_probe_suites() -> list[type[ProbeSuite]]:
    return [Canary, Happy, Edge, Sequences]
