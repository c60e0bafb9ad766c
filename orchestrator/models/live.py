"""Passes a request to the real provider. The key is added here, outside the sandbox."""

import json
import re
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from orchestrator.lease.programs import PLACEHOLDER
from orchestrator.net.addresses import LOOPBACK

from .exchange import Ask, Reply, Unanswerable
from .providers import Upstream, real_url

MAX_ANSWER = 64 << 20
# The key would also open the user's files, batches and fine-tuning.
_ALSO = re.compile(
    r"(POST .*/(embeddings|moderations|completions|count_tokens|input_tokens)|GET .*/models(/[\w.:-]+)?)"
)
_OF_THIS_HOP = ("host", "connection", "keep-alive", "content-length", "transfer-encoding", "accept-encoding", "expect")
_KEYS = ("authorization", "x-api-key", "api-key")
_PASSED_BACK = ("retry-after", "retry-after-ms", "x-should-retry", "x-request-id", "request-id")


@cache
def _opener(direct: bool) -> Any:
    """It follows no redirect, which would carry the key elsewhere, and raises for no status."""
    from urllib import request

    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler({} if direct else None), request.HTTPHandler(), request.UnknownHandler()):
        opener.add_handler(handler)
    opener.add_handler(request.HTTPSHandler())
    return opener


class Live:
    def __init__(self, upstreams: Mapping[str, Upstream], time_left: Callable[[], float]) -> None:
        self._upstreams, self._time_left = upstreams, time_left

    def reply(self, ask: Ask) -> Reply:
        from http.client import HTTPException, InvalidURL
        from urllib.request import Request

        upstream, path = self._upstreams[ask.provider], ask.path.partition("?")[0]
        if ".." in path or "%" in path or not (ask.dialect or _ALSO.fullmatch(f"{ask.method} {path}")):
            raise Unanswerable(f"orch's gateway does not pass on {ask.method} {path}. To reach it, use allow_hosts.")
        if not upstream.url.startswith(("http://", "https://")):
            raise Unanswerable(
                f"the provider {ask.provider} has no http(s) URL. Give model.providers.{ask.provider}.url."
            )
        url = real_url(upstream, ask.path)
        data, headers = json.dumps(ask.body).encode() if ask.method == "POST" else None, self._headers(ask, upstream)
        try:
            opener = _opener(urlsplit(url).hostname in LOOPBACK)
            response = opener.open(Request(url, data, headers, method=ask.method), timeout=max(self._time_left(), 0.1))
            passed = {name: response.headers[name] for name in _PASSED_BACK if name in response.headers}
            if response.status == 200 and response.headers.get_content_type() == "text/event-stream":
                return Reply(200, headers=passed, stream=self._events(response, upstream))
            with response:
                text = _without(upstream.key, response.read(MAX_ANSWER)).decode(errors="replace")
        except (InvalidURL, ValueError):  # their messages quote the header or the password
            raise Unanswerable(
                f"no request can be made with the URL and key of the provider {ask.provider}. Look for a stray "
                f"character in {' and '.join(filter(None, [*upstream.variables[:1], upstream.key_name]))}."
            ) from None
        except (OSError, HTTPException) as error:
            cause = str(getattr(error, "reason", error)).replace(upstream.key or "\0", "…")
            return Reply.error(502, f"{urlsplit(url).hostname} gave no answer: {cause}")
        with suppress(ValueError, RecursionError):
            if isinstance(body := json.loads(text), dict):
                failed = response.status < 300 and body.get("error")  # some routers report a failure with 200
                if response.status < 300 and not (failed or ask.is_answered_by(body)):
                    return Reply.error(502, f"the answer is not in the protocol's form: {text[:300]}")
                return Reply(502 if failed else response.status, body, passed)
        return Reply.error(response.status if response.status >= 300 else 502, f"the answer is not JSON: {text[:300]}")

    @staticmethod
    def _headers(ask: Ask, upstream: Upstream) -> dict[str, str]:
        headers = {name: value for name, value in ask.headers.items() if name not in _OF_THIS_HOP}
        given = [name for name in _KEYS if name in headers]
        if upstream.key:
            for name in given or ["x-api-key" if upstream.api == "anthropic" else "authorization"]:
                headers[name] = "Bearer " * (name == "authorization") + upstream.key
        elif upstream.is_default and all(PLACEHOLDER in headers[name] for name in given):
            raise Unanswerable(
                f"a live model is asked, and {upstream.key_name} is not set. Set it, or run with no key:  "
                "--model scripted  or  --model replay"
            )
        return {"content-type": "application/json", **headers}

    @staticmethod
    def _events(response: Any, upstream: Upstream) -> Generator[bytes, None, None]:
        """A stream that breaks off just ends. The gateway sees that it is not whole."""
        from http.client import HTTPException

        block, size = b"", 0
        with response, suppress(OSError, HTTPException):
            while size < MAX_ANSWER and (line := response.readline(MAX_ANSWER)):
                block, size = block + line, size + len(line)
                if not line.strip():
                    yield _without(upstream.key, block)
                    block = b""
        if block:
            yield _without(upstream.key, block) + b"\n\n"


def _without(key: str, data: bytes) -> bytes:
    """Providers repeat a key that they refuse."""
    return data.replace(key.encode(), PLACEHOLDER.encode()) if len(key) > 8 else data
