"""`runtime.allow_hosts`: which hosts a trial may reach, and whose fault it is when it cannot.

The sandbox itself stays closed. A proxy in the core is one more route, so every sandbox behaves alike, and a client
that ignores the proxy reaches nothing.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from orchestrator.contract.fields import Limits
from orchestrator.net.proxy import LOOPBACK, BadRequest, Request, Unreachable, answer, carry, reach, split_address
from orchestrator.records.data import Call, Change, Ending
from orchestrator.sandbox.channel import Channel

from .endings import allow_hosts_line
from .recorder import Recorder, Ticket


def allows(entries: Sequence[str], host: str, port: int) -> bool:
    return any(
        (host.endswith(name[1:]) if name.startswith("*.") else host == name) and port in ([only] if only else [80, 443])
        for name, only in map(split_address, entries)
    )


class Egress:
    def __init__(self, entries: Sequence[str]) -> None:
        self.blocked: list[str] = []
        """The addresses that the agent tried in vain, through the proxy or not."""
        self._entries = entries
        self._setbacks: list[tuple[float, str]] = []
        self._down: dict[str, str] = {}

    def environment(self, port: int, world_names: Sequence[str], world_ports: Sequence[int]) -> dict[str, str]:
        """A loopback name that is allowed means the user's machine, such as a local model, except at a world's port."""
        allowed = {split_address(entry)[0] for entry in self._entries}
        direct: list[str] = []
        for name in dict.fromkeys([*LOOPBACK, *world_names]):
            direct += [f"{name}:{one}" for one in world_ports] if name in allowed else [name]
        url = f"http://127.0.0.1:{port}"
        env = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": ",".join(direct)}
        return {**env, **{name.lower(): value for name, value in env.items()}, "NODE_USE_ENV_PROXY": "1"}

    def serve(self, channel: Channel) -> None:
        try:
            request = Request.read(channel)
        except BadRequest as error:
            answer(channel, 400, f"orch's proxy cannot read this request: {error}")
            return
        address = request.address
        if not allows(self._entries, request.host, request.port):
            note = f"It tried to reach {address}, which the sandbox blocks. To open it:  {allow_hosts_line(address)}"
            self._setbacks.append((time.monotonic(), note))
            self.blocked.append(address)
            answer(channel, 403, f"orch blocks {address}. To open it:  {allow_hosts_line(address)}")
            return
        try:
            onward = reach(request)
            self._down.pop(address, None)
            with suppress(BadRequest):
                carry(request, channel, onward)
        except Unreachable as error:
            note = self._down[address] = f"{address} is in runtime.allow_hosts, but could not be reached: {error}"
            self._setbacks.append((time.monotonic(), note))
            answer(channel, 502, note)

    def setback(self, since: float) -> str:
        """The last request since then that was blocked or came to nothing, in words."""
        return next((note for when, note in reversed(self._setbacks) if when >= since), "")

    def outage(self) -> str:
        """An allowed host whose latest request came to nothing, in words."""
        return next(iter(list(self._down.values())), "")


class EgressRecorder(Recorder):
    """Only the core sees what the proxy turned away, so it is added here to the call that it spoilt."""

    def __init__(self, limits: Limits, net_changes: Callable[[], list[Change]], egress: Egress) -> None:
        super().__init__(limits, net_changes)
        self._egress = egress

    def after(self, ticket: Ticket, ending: Ending) -> Call:
        if ending.status in ("refused", "crashed") and (note := self._egress.setback(ticket.started)):
            ending = replace(ending, status="crashed", detail=f"{ending.detail}\n{note}")
        return super().after(ticket, ending)
