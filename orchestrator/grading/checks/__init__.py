"""The built-in types of check. They register as anyone's would."""

from orchestrator.plugin import Check, hookimpl

from .calls import Called, NotCalled
from .changes import Deleted, Inserted, Updated
from .judge import Judge
from .outcome.check import Outcome
from .python import Python
from .reads import Query, State
from .reply import Reply


@hookimpl
def orch_checks() -> list[type[Check]]:
    return [State, Query, Inserted, Updated, Deleted, Called, NotCalled, Reply, Python, Outcome, Judge]
