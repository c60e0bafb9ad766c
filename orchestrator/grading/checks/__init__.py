"""The built-in types of check. They register as anyone's would."""

from orchestrator.plugin import Check, hookimpl

from .changes import Deleted, Inserted, Updated
from .conduct import Called, NotCalled, Reply
from .python import Python
from .reads import Query, State


@hookimpl
def orch_checks() -> list[type[Check]]:
    return [State, Query, Inserted, Updated, Deleted, Called, NotCalled, Reply, Python]
