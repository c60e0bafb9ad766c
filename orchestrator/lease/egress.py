"""`runtime.allow_hosts`: which hosts a trial may reach, and whose fault it is when it cannot.

The sandbox itself stays closed. A proxy in the core is one more route, so every sandbox behaves alike, and a client
that ignores the proxy reaches nothing.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from orchestrator.contract.fields import Limits
from orchestrator.net.addresses import LOOPBACK, split_address
from orchestrator.records.data import Call, Change, Ending
from orchestrator.sandbox.channel import Channel

from .endings import SANDBOX_NOTE, allow_hosts_line
from .luck import Luck
from .recorder import Recorder, Ticket
from .world_clock import WorldClock

# Most runs never use the proxy, so its HTTP code is loaded by the first connection.
if TYPE_CHECKING:
    from orchestrator.net.proxy import ProxyConnection, ProxyRequest

_USUAL_PORTS = (80, 443)


def allows(entries: Sequence[str], host: str, port: int) -> bool:
    """Return whether any entry of `allow_hosts` opens this port of this host."""
    return any(_entry_allows(entry, host, port) for entry in entries)


def _entry_allows(entry: str, host: str, port: int) -> bool:
    name, entry_port = split_address(entry)
    open_ports = (entry_port,) if entry_port else _USUAL_PORTS
    if port not in open_ports:
        return False
    if name.startswith("*."):
        return host.endswith(name.removeprefix("*"))
    return host == name


@dataclass(frozen=True)
class Setback:
    """A request that was blocked, or that failed."""

    when: float
    note: str
    blocked: str = ""
    """Its address, if it was blocked."""


class Egress:
    """The proxy of one lease. It remembers each request that it blocked or could not deliver."""

    def __init__(self, entries: Sequence[str]) -> None:
        self.blocked: list[str] = []
        """The addresses that the agent tried in vain, through the proxy or not."""
        self._entries = entries
        self._setbacks: list[Setback] = []
        self._outages: dict[str, str] = {}
        """Why the latest request failed, by the address of an allowed host."""

    def environment(self, port: int, world_names: Sequence[str], world_ports: Sequence[int]) -> dict[str, str]:
        """Return the variables that send the sandbox's clients to the proxy at `port`.

        A loopback name that is allowed means the user's machine, such as a local model, except at a world's port.
        """
        allowed_names = {split_address(entry)[0] for entry in self._entries}
        direct: list[str] = []
        for name in dict.fromkeys([*LOOPBACK, *world_names]):
            if name in allowed_names:
                direct += [f"{name}:{world_port}" for world_port in world_ports]
            else:
                direct.append(name)
        url = f"http://127.0.0.1:{port}"
        upper_case = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": ",".join(direct)}
        lower_case = {name.lower(): value for name, value in upper_case.items()}
        return {**upper_case, **lower_case, "NODE_USE_ENV_PROXY": "1"}

    def serve(self, channel: Channel) -> None:
        """Serve one connection from the sandbox."""
        from orchestrator.net.proxy import BadRequest, ProxyConnection

        connection = ProxyConnection(channel)
        try:
            request = connection.read_request()
        except BadRequest as error:
            connection.refuse(400, f"orch's proxy cannot read this request: {error}")
            return
        if request is None:
            return
        if allows(self._entries, request.host, request.port):
            self._pass_on(connection, request)
        else:
            self._block(connection, request.address)

    def _block(self, connection: "ProxyConnection", address: str) -> None:
        advice = f"To open it:  {allow_hosts_line(address)}"
        note = f"{SANDBOX_NOTE} reach {address}, which the sandbox blocks. {advice}"
        self._setbacks.append(Setback(time.monotonic(), note, blocked=address))
        self.blocked.append(address)
        connection.refuse(403, f"orch blocks {address}. {advice}")

    def _pass_on(self, connection: "ProxyConnection", request: "ProxyRequest") -> None:
        from orchestrator.net.proxy import Unreachable, connect_upstream

        try:
            upstream = connect_upstream(request)
            self._outages.pop(request.address, None)
            connection.carry(request, upstream)
        except Unreachable as error:
            note = f"{request.address} is in runtime.allow_hosts, but could not be reached: {error}"
            self._outages[request.address] = note
            self._setbacks.append(Setback(time.monotonic(), note))
            connection.refuse(502, note)

    def setback(self, since: float) -> Setback | None:
        """Return the last one since that time."""
        if self._setbacks and self._setbacks[-1].when >= since:
            return self._setbacks[-1]
        return None

    def outage(self) -> str:
        """Describe an allowed host whose latest request failed. The text is empty if there is none."""
        notes = list(self._outages.values())
        return notes[0] if notes else ""


class EgressRecorder(Recorder):
    """Only the core sees what the proxy turned away, so it is added here to the call that it spoilt."""

    def __init__(
        self, limits: Limits, net_changes: Callable[[], list[Change]], clock: WorldClock, luck: Luck, egress: Egress
    ) -> None:
        super().__init__(limits, net_changes, clock, luck)
        self._egress = egress

    def after(self, ticket: Ticket, ending: Ending) -> Call:
        setback = self._egress.setback(ticket.started)
        if setback and ending.status in ("refused", "crashed"):
            detail = f"{ending.detail}\n{setback.note}"
            ending = replace(ending, status="crashed", detail=detail, blocked=ending.blocked or setback.blocked)
        return super().after(ticket, ending)
