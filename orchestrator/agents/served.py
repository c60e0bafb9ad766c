"""Talks to an agent that is an HTTP route: of a world's service, or of a server that it starts itself."""

import socket
import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, IncompleteRead
from typing import Any

from orchestrator.contract.entrypoints import AgentEntry
from orchestrator.lease.lease import Lease
from orchestrator.lease.processes import (
    MAX_OUTPUT,
    Failed,
    Limit,
    NotItsFault,
    OverLimit,
    TooMuchOutput,
    deadline,
    killed_for,
)
from orchestrator.lease.programs import IMPORT_TIME
from orchestrator.sandbox.channel import Channel
from orchestrator.wording import show

from .answers import Answer
from .http_session import Dialogue, Response, text_of
from .sandboxed import SandboxDriver

_GLANCE = 0.03


class ServedDriver(SandboxDriver):
    def __init__(self, lease: Lease, agent: AgentEntry) -> None:
        super().__init__(lease, agent)
        self._server: Channel | None = None
        self._port = 0
        self._dialogue = Dialogue(agent, agent.http or "")

    def launch(self) -> None:
        lease, programs = self.lease, self.lease.programs
        if not self.agent.run:
            self._port = programs.world_ports[self.agent.world or ""][0]
            return
        self._port = lease.slot.link.request("reserve")
        programs.ports.append(self._port)
        command = self.agent.run.resolve(lease.scope.plus({"port": self._port}))
        # Nobody reads its standard output, and a full pipe would block it.
        script = f"exec >&2; export PORT={self._port} PYTHONUNBUFFERED=1\n{command}"
        self._server = programs.spawn("command", ["/bin/sh", "-c", script])
        seconds = max(IMPORT_TIME, lease.limits.time)
        late = deadline(seconds, "limits.time")
        while not self._server.wait_closed(_GLANCE) and not late():
            with suppress(ConnectionError), lease.slot.link.connect(self._port):
                return
        ended = self._server.ended
        why = f"it ended with status {ended.code}" if ended else f"nothing listened for {seconds:g}s"
        advice = "Its `run` must stay in the foreground, and listen on 127.0.0.1 at ${port}."
        raise NotItsFault(f"the agent's server did not come up: {why}. {advice}\n{self.log()[-600:]}".strip())

    def log(self) -> str:
        return self.lease.slot.link.log(self._server) if self._server else ""

    def ask(self, messages: Sequence[str], replies: Sequence[str]) -> Any:
        response = self._exchange(*self._dialogue.request(self.lease.scope, messages, replies), self.limit)
        (status, headers, _), text = response, text_of(response)
        complaint = f"{self.agent.http} answered {status} {show(headers.get('Location') or text, 300)}"
        if status >= 500:
            raise Failed(complaint)
        if status >= 300:
            raise NotItsFault(f"{complaint}\nCheck the agent's `http`, `message`, `args` and `headers` in orch.yaml.")
        answer = Answer(headers.get_content_type(), text)
        self._dialogue.remember(response, answer)
        return answer.reply(self.agent.reply)

    def _exchange(
        self, method: str, target: str, body: bytes | None, headers: dict[str, bytes], limit: Limit
    ) -> Response:
        connection, outcome = HTTPConnection("127.0.0.1", self._port), Future[Response]()

        def send() -> None:
            try:
                connection.request(method, target, body, headers)
                with connection.getresponse() as response:
                    data = response.read(MAX_OUTPUT + 1)
                    if response.length and len(data) <= MAX_OUTPUT:
                        raise IncompleteRead(data, response.length)
                    outcome.set_result((response.status, response.headers, data))
            except Exception as error:
                outcome.set_exception(error)

        self.lease.recorder.agents_own = self.agent.world
        try:
            # Without this, the connection would open a socket of its own, outside the sandbox.
            line = connection.sock = self.lease.slot.link.connect(self._port)
            with closing(line):
                threading.Thread(target=send, daemon=True).start()
                while not wait([outcome], _GLANCE).done:
                    if passed := limit():
                        with suppress(OSError):
                            line.shutdown(socket.SHUT_RDWR)
                        raise OverLimit(passed)
                response = outcome.result()
        except ValueError as error:
            raise NotItsFault(f"the agent's `headers` cannot be sent: {error}") from None
        except (OSError, HTTPException) as error:
            if not self.lease.slot.link.alive:
                raise self.lease.slot.link.unavailable() from None
            self.lease.slot.link.request("ping")  # by its answer, the end of a server that was killed is known
            passed = killed_for(self._server.ended if self._server else None)
            raise Failed(passed or f"{self.agent.http} gave no whole answer ({type(error).__name__})") from None
        if len(response[2]) > MAX_OUTPUT:
            raise TooMuchOutput(f"it answered with more than {MAX_OUTPUT:,} bytes")
        return response
