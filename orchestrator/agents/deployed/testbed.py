"""The testbed for deployed agents, which has no sandbox and no worlds."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TypeVar
from urllib.parse import urlsplit

from orchestrator.contract.fields import Limits
from orchestrator.contract.load import Contract
from orchestrator.contract.scope import Scope
from orchestrator.lease.lease import Lease, Worlds
from orchestrator.lease.luck import Luck
from orchestrator.lease.programs import AgentSetup
from orchestrator.lease.testbed import Testbed
from orchestrator.lease.toolbox import Toolbox
from orchestrator.net.addresses import LOOPBACK
from orchestrator.plugin.catalog import Catalog
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.notes import PublicNote
from orchestrator.sandbox.disk import fingerprint

from .deployment import Deployment

T = TypeVar("T")


class DeployedTestbed(Testbed):
    has_sandbox = False

    def __init__(self, contract: Contract, agents: Sequence[str], jobs: int, reporter: Reporter) -> None:
        """`agents` are those that will be asked. An unset variable of theirs is an error here, before any trial."""
        super().__init__(contract, jobs, reporter)
        self.require_clock(contract.clock.demand)
        self._deployments = {name: Deployment.of(contract, name) for name in agents}
        self._stopping = threading.Event()

    def lease(
        self,
        scope: Scope | None = None,
        limits: Limits | None = None,
        agent_setup: AgentSetup | None = None,
        luck: Luck | None = None,
        passed_variables: Mapping[str, str] = {},
    ) -> AbstractContextManager[Lease]:
        # No world's placeholder will ever get a value, so none is expected.
        scope = replace(scope or self.contract.reading.scope, later={})
        limits = limits or self.contract.file.limits
        return nullcontext(Lease(self.contract, Worlds({}), scope, limits, None, self._stopping))

    @property
    def toolbox(self) -> Toolbox:
        """The tools cannot be loaded, so all that is known of them is what the contract declares."""
        tools = self.contract.file.tools
        declared = {name: {"schema": tool.schema_} for name, tool in tools.items() if isinstance(tool.schema_, dict)}
        return Toolbox(declared, import_changes=[])

    @property
    def catalog(self) -> Catalog:
        return Catalog({})

    def cached(self, name: str, inputs: object, compute: Callable[[], T], worth_keeping: Callable[[T], bool]) -> T:
        """With nothing to start, computing a value is as quick as finding it."""
        return compute()

    def inputs(self, is_shard: bool) -> dict[str, str]:
        """Trials on staging must never be resumed on production, or merged with trials from there."""
        urls = [(deployment.origin, deployment.route.partition("?")[0]) for deployment in self._deployments.values()]
        return {"deployment": fingerprint(urls)}

    def warn_of_side_effects(self) -> None:
        for name, deployment in self._deployments.items():
            origin = deployment.origin
            self.reporter.note(
                PublicNote(f"Trials of {name} act on the real deployment", f" at {origin}. Nothing is undone.")
            )
            is_unencrypted = origin.startswith("http:") and urlsplit(origin).hostname not in LOOPBACK
            if deployment.agent.headers and is_unencrypted:
                self.reporter.note(f"The headers of {name} are sent unencrypted. Use https.")

    def break_off(self) -> None:
        self._stopping.set()
