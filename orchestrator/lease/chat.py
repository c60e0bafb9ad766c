"""Talks to an agent that is an HTTP route: of a world's service, or of a server that it starts itself."""

import json
import re
import socket
import threading
import uuid
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPMessage, IncompleteRead
from typing import Any
from urllib.parse import quote, urlencode

from orchestrator.contract.entrypoints import AgentEntry
from orchestrator.plugin.text import show
from orchestrator.plugin.values import jsonable
from orchestrator.sandbox.channel import Channel

from .answers import Answer
from .lease import Lease
from .processes import MAX_OUTPUT, Failed, Limit, NotItsFault, OverLimit, TooMuchOutput, deadline
from .programs import IMPORT_TIME

_GLANCE = 0.03
Response = tuple[int, HTTPMessage, bytes]


class Chat:
    def __init__(self, lease: Lease, agent: AgentEntry) -> None:
        self._lease, self._agent = lease, agent
        self._server: Channel | None = None
        self._port = 0
        self._cookies: dict[str, str] = {}
        self._session: dict[str, Any] = {agent.session: str(uuid.uuid4())} if agent.session else {}

    def start(self) -> None:
        lease, programs = self._lease, self._lease.programs
        if not self._agent.run:
            self._port = programs.world_ports[self._agent.world or ""][0]
            return
        self._port = lease.slot.link.request("reserve")
        programs.ports.append(self._port)
        command = self._agent.run.resolve(lease.scope.plus({"port": self._port}))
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
        if not self._server:
            return ""
        running: str = self._lease.slot.link.request("log", number=self._server.number)
        return self._server.ended.log if self._server.ended else running

    def ask(self, said: list[str], replies: list[str], limit: Limit) -> Any:
        """`said` ends with the new message."""
        status, headers, body = self._exchange(*self._request(said, replies), limit)
        text = body.decode(errors="replace")
        with suppress(LookupError):
            text = body.decode(headers.get_content_charset("utf-8"), "replace")
        complaint = f"{self._agent.http} answered {status} {show(headers.get('Location') or text, 300)}"
        if status >= 500:
            raise Failed(complaint)
        if status >= 300:
            raise NotItsFault(f"{complaint}\nCheck the agent's `http`, `message`, `args` and `headers` in orch.yaml.")
        for cookie in headers.get_all("Set-Cookie", []):
            name, _, value = cookie.partition(";")[0].partition("=")
            self._cookies[name.strip()] = value.strip()
        answer = Answer(headers.get_content_type(), text)
        self._session |= answer.session(self._agent.session)
        return answer.reply(self._agent.reply)

    def _fields(self, said: list[str], replies: list[str]) -> dict[str, Any]:
        agent = self._agent
        fields = within = {**(jsonable(agent.args.resolve(self._lease.scope)) if agent.args else {}), **self._session}
        *outer, key = (agent.message or "message").split(".")
        for name in outer:
            within[name] = dict(within[name]) if isinstance(within.get(name), dict) else {}
            within = within[name]
        turns = [one for pair in zip(said, [*replies, ""], strict=True) for one in pair][:-1]
        history = [{"role": "assistant" if index % 2 else "user", "content": one} for index, one in enumerate(turns)]
        opening = within[key] if isinstance(within.get(key), list) else []
        within[key] = [*opening, *history] if key == "messages" else said[-1]
        return fields

    def _request(self, said: list[str], replies: list[str]) -> tuple[str, str, bytes | None, dict[str, bytes]]:
        agent, fields = self._agent, self._fields(said, replies)
        method, path = (agent.http or "").split()

        def fill(match: re.Match[str]) -> str:
            if match[1] not in fields:
                raise NotItsFault(f"{agent.http} needs {match[1]}. Give it in the agent's `args`, or as its `session`.")
            return quote(str(fields[match[1]]), "")

        in_path = re.findall(r"\{([^{}/]+)\}", path)
        target = quote(re.sub(r"\{([^{}/]+)\}", fill, path), "/%:@!$&'()*+,;=?")
        fields = {name: value for name, value in fields.items() if name not in in_path}
        headers = {"Accept": "application/json, text/event-stream, */*", "Content-Type": "application/json"}
        if self._cookies:
            headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in self._cookies.items())
        given = agent.headers.resolve(self._lease.scope) if agent.headers else {}
        headers |= {name.title(): value for name, value in given.items()}
        sent = {name: value.encode() for name, value in headers.items()}
        if method == "GET":
            return method, f"{target}{'&' if '?' in target else '?'}{urlencode(fields, doseq=True)}", None, sent
        is_form = "urlencoded" in headers["Content-Type"]
        return method, target, (urlencode(fields, doseq=True) if is_form else json.dumps(fields)).encode(), sent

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

        self._lease.recorder.agents_own = self._agent.world
        try:
            # Without this, the connection would open a socket of its own, outside the sandbox.
            line = connection.sock = self._lease.slot.link.connect(self._port)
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
            if not self._lease.slot.link.alive:
                raise self._lease.slot.link.unavailable() from None
            raise Failed(f"{self._agent.http} gave no whole answer ({type(error).__name__})") from None
        if len(response[2]) > MAX_OUTPUT:
            raise TooMuchOutput(f"it answered with more than {MAX_OUTPUT:,} bytes")
        return response
