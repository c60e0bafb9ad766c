"""A fresh copy of the worlds, with no gate, for `orch call` and `orch query`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from orchestrator.contract.scenario import Scenario
from orchestrator.contract.secrets import secrets_of
from orchestrator.lease.lease import Lease
from orchestrator.project.workspace import Workspace
from orchestrator.records.results import Report
from orchestrator.report.terminal import Terminal


@contextmanager
def fresh_lease(workspace: Workspace, scenario: Scenario | None = None) -> Iterator[Lease]:
    """Build the worlds and lease a copy, with the scenario's variables and limits if there is one."""
    progress = Terminal(sys.stderr)
    with secrets_of(workspace.contract).hidden_from_errors(), ExitStack() as stack:
        try:
            testbed = workspace.open(stack, progress)
        finally:
            progress.finish(Report())  # removes the progress line
        if scenario:
            testbed.require_clock(scenario.clock_demand)
            yield stack.enter_context(testbed.lease(scenario.scope, scenario.limits))
        else:
            yield stack.enter_context(testbed.lease())
