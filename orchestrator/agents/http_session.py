"""Builds the requests of one conversation with an agent's server."""

import json
import re
import uuid
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urlencode

from orchestrator.contract.entrypoints import AgentEntry
from orchestrator.contract.scope import Scope
from orchestrator.lease.processes import NotItsFault
from orchestrator.net.messages import Request, Response, decode_headers
from orchestrator.values import jsonable
from orchestrator.wording import show

from .answers import Answer

_PATH_FIELD = re.compile(r"\{([^{}/]+)\}")
_SAFE_IN_TARGET = "/%:@!$&'()*+,;=?"
_DEFAULT_HEADERS = {"Accept": "application/json, text/event-stream, */*", "Content-Type": "application/json"}


def describe_response(response: Response) -> str:
    """Return the status, with where it redirects to or else the start of the body, for a complaint."""
    return f"{response.status} {show(response.header('location') or response.text, 300)}"


def _history(messages: Sequence[str], replies: Sequence[str]) -> list[dict[str, str]]:
    history = []
    for message, reply in zip(messages[:-1], replies, strict=True):
        history.append({"role": "user", "content": message})
        history.append({"role": "assistant", "content": reply})
    history.append({"role": "user", "content": messages[-1]})
    return history


class HttpSession:
    """Holds the fields by which the server knows the conversation. The client keeps the cookies."""

    def __init__(self, agent: AgentEntry, route: str) -> None:
        self._agent = agent
        self._method, _, self._path = route.partition(" ")
        self._session_fields: dict[str, Any] = {}
        if agent.session:
            self._session_fields[agent.session] = str(uuid.uuid4())

    def remember(self, answer: Answer) -> None:
        """Take any session id that the server gives, to send it back."""
        self._session_fields |= answer.session_fields(self._agent.session)

    def request(self, scope: Scope, messages: Sequence[str], replies: Sequence[str]) -> Request:
        """Return the request that sends the last of the messages."""
        fields = self._fields(scope, messages, replies)
        target = self._target(fields)
        for name in _PATH_FIELD.findall(self._path):
            fields.pop(name, None)

        given = dict(_DEFAULT_HEADERS)
        if self._agent.headers:
            for name, value in self._agent.headers.resolve(scope).items():
                given[name.title()] = value
        headers = decode_headers([(name.encode(), value.encode()) for name, value in given.items()])  # sent as UTF-8

        if self._method == "GET":
            separator = "&" if "?" in target else "?"
            return Request("GET", target + separator + urlencode(fields, doseq=True), headers)
        if "urlencoded" in given["Content-Type"]:
            return Request(self._method, target, headers, urlencode(fields, doseq=True).encode())
        return Request(self._method, target, headers, json.dumps(fields).encode())

    def _fields(self, scope: Scope, messages: Sequence[str], replies: Sequence[str]) -> dict[str, Any]:
        """Return the agent's `args` and the session, with the message at the place that `message` names."""
        fields: dict[str, Any] = {}
        if self._agent.args:
            fields |= jsonable(self._agent.args.resolve(scope))
        fields |= self._session_fields

        *outer_keys, key = (self._agent.message or "message").split(".")
        holder = fields
        for outer_key in outer_keys:
            inner = holder.get(outer_key)
            holder[outer_key] = dict(inner) if isinstance(inner, dict) else {}
            holder = holder[outer_key]

        if key != "messages":
            holder[key] = messages[-1]
        elif isinstance(holder.get(key), list):  # `args` may open the history, as with a system prompt
            holder[key] = [*holder[key], *_history(messages, replies)]
        else:
            holder[key] = _history(messages, replies)
        return fields

    def _target(self, fields: dict[str, Any]) -> str:
        def fill(placeholder: re.Match[str]) -> str:
            name = placeholder[1]
            if name not in fields:
                advice = "Give it in the agent's `args`, or as its `session`."
                raise NotItsFault(f"{self._agent.http} needs {name}. {advice}")
            return quote(str(fields[name]), safe="")

        return quote(_PATH_FIELD.sub(fill, self._path), safe=_SAFE_IN_TARGET)
