"""What stands in for a testbed and a lease when the agent is external. Neither has a sandbox or a world."""

import threading
from collections.abc import Sequence
from urllib.parse import urlsplit

from orchestrator.agents.deployed.deployment import Deployment
from orchestrator.contract.fields import Limits
from orchestrator.contract.load import Contract
from orchestrator.lease.recorder import Recorder
from orchestrator.lease.testbed import Testbed
from orchestrator.net.addresses import LOOPBACK
from orchestrator.plugin.reporters import Reporter
from orchestrator.sandbox.disk import fingerprint


class Connection(Testbed):
    def __init__(self, contract: Contract, agents: Sequence[str], jobs: int, reporter: Reporter) -> None:
        """`agents` are those that will be asked. Their variables must be set."""
        super().__init__(contract, jobs, reporter)
        self.deployments = {name: Deployment.of(contract, name) for name in agents}
        self.stopping = threading.Event()

    def break_off(self) -> None:
        self.stopping.set()

    @property
    def fingerprint(self) -> str:
        """So that trials on staging are never resumed on production, or merged with its."""
        return fingerprint([(one.origin, one.route.partition("?")[0]) for one in self.deployments.values()])

    def warn(self) -> None:
        for name, one in self.deployments.items():
            self.reporter.note(f"Trials of {name} act on the real deployment at {one.origin}. Nothing is undone.")
            if one.agent.headers and one.origin.startswith("http:") and urlsplit(one.origin).hostname not in LOOPBACK:
                self.reporter.note(f"The headers of {name} are sent unencrypted. Use https.")


class Visit:
    """One trial's `Lease`. Its recorder only keeps the turn and the clock."""

    def __init__(self, contract: Contract, limits: Limits) -> None:
        self.contract, self.limits, self.recorder = contract, limits, Recorder(limits, list)
