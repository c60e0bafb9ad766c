"""Passes a request on to the real provider.

The key is added here, outside the sandbox, and is taken out of whatever comes back. No redirect is followed, because
that would carry the key to another host.
"""

import base64
import json
from collections.abc import Callable, Container, Generator, Mapping
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from orchestrator.formats.shortening import start_of
from orchestrator.lease.programs import PLACEHOLDER
from orchestrator.net import sse
from orchestrator.net.client import Client, OpenResponse
from orchestrator.net.errors import TooLarge
from orchestrator.net.messages import Request, Response

from .exchange import Reply, RoutedRequest, Unanswerable
from .providers import Upstream

MAX_ANSWER = 64 << 20
_HOP_HEADERS = ("host", "connection", "keep-alive", "content-length", "transfer-encoding", "accept-encoding", "expect")
_RETURNED_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry", "x-request-id", "request-id")
_SHORTEST_KEY = 9  # local servers take a word such as "ollama" for a key, and hiding it would garble their answers


class Live:
    def __init__(self, upstreams: Mapping[str, Upstream], time_left: Callable[[], float]) -> None:
        """`time_left` returns the seconds for which the next request may wait."""
        self._upstreams = upstreams
        self._time_left = time_left
        self._given_ids: set[str] = set()

    def reply(self, request: RoutedRequest) -> Reply:
        upstream = self._upstreams[request.provider]
        _require_permitted(request, self._given_ids)
        if not upstream.url.startswith(("http://", "https://")):
            raise Unanswerable(
                f"the provider {upstream.name} has no http(s) URL. Give model.providers.{upstream.name}.url."
            )
        try:
            return self._send(request, upstream)
        except (OSError, TooLarge) as error:
            message = f"{urlsplit(upstream.url).hostname} gave no answer: {error}"
            return replace(request.error(502, message), failure="unreachable")

    def _send(self, request: RoutedRequest, upstream: Upstream) -> Reply:
        body = json.dumps(request.body).encode() if request.method == "POST" else b""
        outgoing = Request(request.method, upstream.real_path(request.path), _headers(request, upstream), body)
        try:
            client = Client(f"{urlsplit(upstream.url).scheme}://{upstream.host}")
            response = client.open(outgoing, timeout=max(self._time_left(), 0.1), max_bytes=MAX_ANSWER)
        except ValueError:
            variables = [name for name in (*upstream.url_variables[:1], upstream.key_variable) if name]
            raise Unanswerable(
                f"no request can be made with the URL and key of the provider {upstream.name}. Look for a stray "
                f"character in {' and '.join(variables)}."
            ) from None

        if response.head.status == 200 and response.head.media_type == sse.MEDIA_TYPE:
            return Reply(200, headers=_returned_headers(response.head), stream=_blocks(response, upstream))
        with response:
            reply = _read_reply(request, response.read(), upstream)
        if reply.status < 300 and "id" in reply.body:
            self._given_ids.add(str(reply.body["id"]))
        return reply


def _require_permitted(request: RoutedRequest, given_ids: Container[str]) -> None:
    """Refuse what no protocol knows, because the key would also open the user's files, batches and fine-tuning."""
    is_known = request.is_completion or request.protocol.is_auxiliary(request)
    if not is_known or ".." in request.endpoint or "%" in request.endpoint:
        raise Unanswerable(
            f"orch's gateway does not pass on {request.method} {request.endpoint}. To reach it, use allow_hosts."
        )
    held_id = request.protocol.held_id(request)
    if held_id and held_id not in given_ids:
        raise Unanswerable(
            f"orch's gateway does not pass on {request.method} {request.endpoint}, as this trial did not make "
            f"{held_id}, which may be a real user's. Have the agent start a new one."
        )


def _headers(request: RoutedRequest, upstream: Upstream) -> list[tuple[str, str]]:
    """Return the request's headers with the real key in place of the placeholder."""
    headers = {"content-type": "application/json"}
    headers.update({name: value for name, value in request.headers.items() if name not in _HOP_HEADERS})

    key_prefixes = {**upstream.protocol.key_headers, **request.protocol.key_headers}
    used = [name for name in key_prefixes if name in headers]
    if upstream.key:
        for name in used or list(key_prefixes)[:1]:
            headers[name] = key_prefixes[name] + upstream.key
    elif upstream.is_default and upstream.key_variable and all(PLACEHOLDER in headers[name] for name in used):
        raise Unanswerable(
            f"a live model is asked, and {upstream.key_variable} is not set. Set it, or run with no key:  "
            "--model scripted  or  --model replay"
        )

    url = urlsplit(upstream.url)
    if url.username or url.password:
        login = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
        headers["authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
    return list(headers.items())


def _returned_headers(response: Response) -> dict[str, str]:
    return {name: response.header(name) for name in _RETURNED_HEADERS if response.header(name)}


def _read_reply(request: RoutedRequest, response: Response, upstream: Upstream) -> Reply:
    text = _hide_secrets(response.body, upstream).decode(errors="replace")
    succeeded = response.status < 300
    headers = _returned_headers(response)
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = None

    if not isinstance(body, dict):
        message = f"the answer is not JSON: {start_of(text, 300)}"
        if succeeded:
            return replace(request.error(502, message), failure="malformed")
        return replace(request.error(response.status, message), headers=headers)
    if succeeded and request.protocol.read_error(body):  # some routers report a failure with 200
        return Reply(502, body, headers)
    if succeeded and not request.is_answered_by(body):
        message = f"the answer is not in the protocol's form: {start_of(text, 300)}"
        return replace(request.error(502, message), failure="malformed")
    return Reply(response.status, body, headers)


def _blocks(response: OpenResponse, upstream: Upstream) -> Generator[bytes, None, None]:
    """Yield the blocks of a stream. One that breaks off just ends, and the gateway sees that it is not whole."""
    with response, suppress(OSError, TooLarge):
        for block in sse.split(response.chunks()):
            yield _hide_secrets(block, upstream)


def _hide_secrets(data: bytes, upstream: Upstream) -> bytes:
    """Replace the key and the URL's password, because providers repeat the credentials that they refuse."""
    for secret in (upstream.key, unquote(urlsplit(upstream.url).password or "")):
        if len(secret) >= _SHORTEST_KEY:
            data = data.replace(secret.encode(), PLACEHOLDER.encode())
    return data
