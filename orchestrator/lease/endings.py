"""Decides a call's status from how it ended."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from orchestrator.formats.patterns import SlowPattern, search
from orchestrator.records.data import Ending
from orchestrator.values import jsonable, parsed
from orchestrator.wording import show

SANDBOX_NOTE = "It tried to"
"""How each line begins that orch adds to an error, to say what the sandbox blocked."""

_KEY_OF_AN_ANSWER = re.compile(r"(?i)(tool_|api_)?(result|response)|structured_?content")
_KEYS_OF_CONTENT = ("data", "body", "payload", "output")
_DEEPEST_ENVELOPE = 4


def python_ending(reply: Mapping[str, Any], patterns: Sequence[str], seconds: float) -> Ending:
    """Read the worker's reply to a call. `patterns` are the tool's `refusals`, each matched within `seconds`.

    A tool that says no because the sandbox was in its way has not refused: it could not do its work.
    """
    blocked = _what_was_blocked(reply)
    address = reply["hosts"][0] if reply.get("hosts") else ""
    if "raised" in reply:
        refused = reply["raised"]["refusal"] and not blocked
        return Ending("refused" if refused else "crashed", detail=describe_exception(reply), blocked=address)
    result = reply["result"]
    if not _is_refusal(result, patterns, seconds):
        return Ending("ok", result)
    return Ending("crashed" if blocked else "refused", result, show(result) + blocked, address)


def served_ending(ending: Ending, patterns: Sequence[str], seconds: float) -> Ending:
    """Look for a refusal in what a service answered. Its markers are the same as in a Python tool's result."""
    if ending.status == "ok" and _is_refusal(ending.result, patterns, seconds):
        return Ending("refused", ending.result, show(ending.result))
    return ending


def describe_exception(reply: Mapping[str, Any]) -> str:
    """Describe the exception in a worker's reply, with what the sandbox blocked on the way to it."""
    raised = reply["raised"]
    where = f"  ({raised['where']})" if raised["where"] else ""
    return f"{raised['text']}{where}{_what_was_blocked(reply)}"


def allow_hosts_line(address: str) -> str:
    """Return the line of the contract that opens an address."""
    entry = re.sub(r":(80|443|https?)$", "", address)
    if entry.startswith("["):  # an IPv6 address, which YAML would read as a list
        entry = json.dumps(entry)
    return f"runtime: {{allow_hosts: [{entry}]}}"


def _is_refusal(result: Any, patterns: Sequence[str], seconds: float) -> bool:
    if _has_usual_marker(result):
        return True
    if not patterns:
        return False
    text = result if isinstance(result, str) else json.dumps(jsonable(result), ensure_ascii=False)
    try:
        return any(search(pattern, text, seconds=seconds) for pattern in patterns)
    except SlowPattern as error:
        raise SlowPattern(f"in `refusals`, {error}") from None


def _has_usual_marker(result: Any, depth: int = 0) -> bool:
    value = parsed(result)
    if not isinstance(value, Mapping):
        return isinstance(result, str) and result.lstrip().startswith(("Error", "ERROR"))
    if depth and _is_record(value):
        return False
    if value.get("error") or value.get("is_error") or str(value.get("status")).lower() == "error":
        return True
    if any(value.get(key) in (False, 0) for key in ("ok", "success", "found")):
        return True
    if depth == _DEEPEST_ENVELOPE or _is_record(value):
        return False
    return any(_has_usual_marker(inner, depth + 1) for inner in _enclosed(value))


def _is_record(value: Mapping[str, Any]) -> bool:
    """A tool that shows a job which failed has not failed itself. Such a record is told by its `id`."""
    return "id" in value and "jsonrpc" not in value


def _enclosed(envelope: Mapping[str, Any]) -> Iterator[Any]:
    """Yield the parts of an envelope that may be the tool's real answer."""
    status = str(envelope.get("status")).lower()
    says_success = envelope.get("ok") is True or envelope.get("success") is True or status in ("ok", "success")
    for key, inner in envelope.items():
        # Content may well be about an error: a ticket's body that starts with that word, or a device's state.
        is_structured_content = key in _KEYS_OF_CONTENT and isinstance(parsed(inner), Mapping)
        if _KEY_OF_AN_ANSWER.fullmatch(str(key)) or (is_structured_content and not says_success):
            yield inner


def _what_was_blocked(reply: Mapping[str, Any]) -> str:
    """Return a further line for a message, or nothing if the sandbox blocked nothing."""
    if reply.get("setback"):
        return f"\n{reply['setback']}"
    if reply.get("hosts"):
        address = reply["hosts"][0]
        blocked = f"\n{SANDBOX_NOTE} reach {address}, which the sandbox blocks."
        if address.startswith(("127.", "localhost", "::1")):  # more likely a world's hard-coded address
            return blocked
        way_out = f"In trials only, a client that heeds HTTPS_PROXY can reach it with:  {allow_hosts_line(address)}"
        return f"{blocked} {way_out}"
    path = reply.get("raised", {}).get("blocked")
    if path:
        return f"\n{SANDBOX_NOTE} use {path}, which is outside its copy of the repo."
    return ""
