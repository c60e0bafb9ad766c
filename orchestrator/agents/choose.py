"""Picks the driver for an agent of the contract."""

from orchestrator.contract.entrypoints import AgentEntry
from orchestrator.lease.lease import Lease
from orchestrator.lease.processes import Died, Failed, NotItsFault, OverLimit

from .command import CommandDriver
from .driver import Driver
from .entry import EntryDriver


def driver_for(lease: Lease, name: str) -> Driver:
    agent = lease.contract.file.agents[name]
    if agent.external:
        from .deployed.driver import DeployedDriver

        return DeployedDriver(lease, name)
    return _sandbox_driver(lease, agent)


def _sandbox_driver(lease: Lease, agent: AgentEntry) -> Driver:
    if agent.http:
        from .served import ServedDriver  # HTTP is slow to import

        return ServedDriver(lease, agent)
    if agent.command:
        return CommandDriver(lease, agent)
    return EntryDriver(lease, agent)


def unreachable(lease: Lease, agent: AgentEntry) -> str:
    """Return why an agent cannot be loaded, or its server started; nothing if it can. It gets no message."""
    try:
        _sandbox_driver(lease, agent).start()
    except (OverLimit, Died, Failed, NotItsFault) as problem:
        return str(problem)
    return ""
