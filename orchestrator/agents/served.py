"""Talks to an agent that is an HTTP route: of a world's service, or of a server that it starts itself."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from orchestrator.contract.entrypoints import AgentEntry
from orchestrator.formats.shortening import end_of
from orchestrator.lease.lease import Lease
from orchestrator.lease.processes import (
    MAX_OUTPUT,
    Failed,
    NotItsFault,
    OverLimit,
    TooMuchOutput,
    deadline,
    killed_for,
)
from orchestrator.lease.programs import IMPORT_TIME
from orchestrator.net.client import Client
from orchestrator.net.errors import InvalidRequest, TooLarge
from orchestrator.net.messages import Request, Response
from orchestrator.sandbox.channel import Channel

from .answers import Answer
from .http_session import HttpSession, describe_response
from .sandboxed import SandboxDriver

_POLL_INTERVAL = 0.03


class ServedDriver(SandboxDriver):
    def __init__(self, lease: Lease, agent: AgentEntry) -> None:
        super().__init__(lease, agent)
        self._session = HttpSession(agent, agent.http or "")
        self._server: Channel | None = None
        """The process of the agent's `run`, if it has one."""
        self._client: Client | None = None
        """Made by `launch`, once the port is known."""

    def launch(self) -> None:
        link = self.lease.slot.link
        if self.agent.run:
            port = link.request("reserve")
            self._spawn_server(self.agent.run.resolve(self.lease.scope.plus({"port": port})), port)
        else:
            port = self.lease.programs.world_ports[self.agent.world or ""][0]
        # Before the wait, so that the HTTP library loads while the server does.
        self._client = Client(f"http://127.0.0.1:{port}", connect=lambda: link.connect(port), keep_cookies=True)
        if self._server:
            self._wait_until_listening(self._server, port)

    def _spawn_server(self, command: str, port: int) -> None:
        programs = self.lease.programs
        programs.ports.append(port)
        # Nobody reads its standard output, and a full pipe would block it.
        script = f"exec >&2; export PORT={port} PYTHONUNBUFFERED=1\n{command}"
        self._server = programs.spawn("command", ["/bin/sh", "-c", script])

    def _wait_until_listening(self, server: Channel, port: int) -> None:
        seconds = max(IMPORT_TIME, self.lease.limits.time)
        is_late = deadline(seconds, "limits.time")
        while not server.wait_closed(_POLL_INTERVAL) and not is_late():
            with suppress(ConnectionError), self.lease.slot.link.connect(port):
                return
        why = f"nothing listened for {seconds:g}s"
        if server.ended:
            why = f"it ended with status {server.ended.code}"
        advice = "Its `run` must stay in the foreground, and listen on 127.0.0.1 at ${port}."
        raise NotItsFault(f"the agent's server did not come up: {why}. {advice}\n{end_of(self.log(), 600)}".strip())

    def log(self) -> str:
        if self._server is None:
            return ""
        return self.lease.slot.link.log(self._server)

    def ask(self, messages: Sequence[str], replies: Sequence[str]) -> Any:
        response = self._fetch(self._session.request(self.lease.scope, messages, replies))
        if response.status >= 300:
            complaint = f"{self.agent.http} answered {describe_response(response)}"
            if response.status >= 500:
                raise Failed(complaint)
            raise NotItsFault(f"{complaint}\nCheck the agent's `http`, `message`, `args` and `headers` in orch.yaml.")
        answer = Answer.of(response)
        self._session.remember(answer)
        return answer.reply(self.agent.reply)

    def _fetch(self, request: Request) -> Response:
        assert self._client
        limit = self.limit  # read now, as the first reading starts the clock

        def require_within_limits() -> None:
            passed_limit = limit()
            if passed_limit:
                raise OverLimit(passed_limit)

        self.lease.recorder.agents_own = self.agent.world
        try:
            return self._client.fetch(request, max_bytes=MAX_OUTPUT, check=require_within_limits)
        except TooLarge as error:
            raise TooMuchOutput(str(error)) from None
        except InvalidRequest:
            advice = "Give each a one-word name and a one-line value."
            raise NotItsFault(f"the agent's `headers` cannot be sent. {advice}") from None
        except ConnectionError:
            raise self._why_no_answer() from None

    def _why_no_answer(self) -> Exception:
        link = self.lease.slot.link
        if not link.alive:
            return link.unavailable()
        link.request("ping")  # by its answer, the end of a server that was killed is known
        ended = self._server.ended if self._server else None
        return Failed(killed_for(ended) or f"{self.agent.http} gave no whole answer")
