"""The requests of one conversation with an agent's server: its fields, its session and its cookies."""

import json
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from http.client import HTTPMessage
from typing import Any
from urllib.parse import quote, urlencode

from orchestrator.contract.entrypoints import AgentEntry
from orchestrator.contract.scope import Scope
from orchestrator.lease.processes import NotItsFault
from orchestrator.values import jsonable

from .answers import Answer

Request = tuple[str, str, bytes | None, dict[str, bytes]]
"""The method, target, body and headers."""
Response = tuple[int, HTTPMessage, bytes]


def text_of(response: Response) -> str:
    _, headers, body = response
    with suppress(LookupError):
        return body.decode(headers.get_content_charset("utf-8"), "replace")
    return body.decode(errors="replace")


class Dialogue:
    def __init__(self, agent: AgentEntry, route: str) -> None:
        self._agent, self._route = agent, route
        self._cookies: dict[str, str] = {}
        self._session: dict[str, Any] = {agent.session: str(uuid.uuid4())} if agent.session else {}

    def remember(self, response: Response, answer: Answer) -> None:
        for cookie in response[1].get_all("Set-Cookie", []):
            name, _, value = cookie.partition(";")[0].partition("=")
            self._cookies[name.strip()] = value.strip()
        self._session |= answer.session(self._agent.session)

    def _fields(self, scope: Scope, said: Sequence[str], replies: Sequence[str]) -> dict[str, Any]:
        agent = self._agent
        fields = within = {**(jsonable(agent.args.resolve(scope)) if agent.args else {}), **self._session}
        *outer, key = (agent.message or "message").split(".")
        for name in outer:
            within[name] = dict(within[name]) if isinstance(within.get(name), dict) else {}
            within = within[name]
        turns = [one for pair in zip(said, [*replies, ""], strict=True) for one in pair][:-1]
        history = [{"role": "assistant" if index % 2 else "user", "content": one} for index, one in enumerate(turns)]
        opening = within[key] if isinstance(within.get(key), list) else []
        within[key] = [*opening, *history] if key == "messages" else said[-1]
        return fields

    def request(self, scope: Scope, said: Sequence[str], replies: Sequence[str]) -> Request:
        """`said` ends with the new message."""
        agent, fields = self._agent, self._fields(scope, said, replies)
        method, path = self._route.split(" ", 1)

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
        given = agent.headers.resolve(scope) if agent.headers else {}
        headers |= {name.title(): value for name, value in given.items()}
        sent = {name: value.encode() for name, value in headers.items()}
        if method == "GET":
            return method, f"{target}{'&' if '?' in target else '?'}{urlencode(fields, doseq=True)}", None, sent
        is_form = "urlencoded" in headers["Content-Type"]
        return method, target, (urlencode(fields, doseq=True) if is_form else json.dumps(fields)).encode(), sent
