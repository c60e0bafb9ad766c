"""Decides a call's status from how it ended."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.formats.patterns import SlowPattern, search
from orchestrator.records.data import Ending
from orchestrator.values import jsonable, parsed
from orchestrator.wording import show


def _is_refusal(result: Any, patterns: Sequence[str], seconds: float) -> bool:
    value = parsed(result)
    if isinstance(value, Mapping):
        if value.get("error") or value.get("is_error") or str(value.get("status")).lower() == "error":
            return True
        if any(value.get(key) in (False, 0) for key in ("ok", "success", "found")):
            return True
    if isinstance(result, str) and result.lstrip().startswith(("Error", "ERROR")):
        return True
    text = result if isinstance(result, str) or not patterns else json.dumps(jsonable(result), ensure_ascii=False)
    try:
        return any(search(pattern, text, seconds=seconds) for pattern in patterns)
    except SlowPattern as error:
        raise SlowPattern(f"in `refusals`, {error}") from None


def served_ending(ending: Ending, patterns: Sequence[str], seconds: float) -> Ending:
    """The markers of a refusal are the same whoever serves the tool."""
    marked = ending.status == "ok" and _is_refusal(ending.result, patterns, seconds)
    return Ending("refused", ending.result, show(ending.result)) if marked else ending


def describe_exception(reply: Mapping[str, Any]) -> str:
    """The exception in a worker's reply, with what the sandbox blocked on the way to it."""
    raised = reply["raised"]
    return str(raised["text"]) + (f"  ({raised['where']})" if raised["where"] else "") + _blocked(reply)


def allow_hosts_line(address: str) -> str:
    entry = re.sub(r":(80|443|https?)$", "", address)
    return f"runtime: {{allow_hosts: [{json.dumps(entry) if entry.startswith('[') else entry}]}}"


def _blocked(reply: Mapping[str, Any]) -> str:
    if reply.get("setback"):
        return f"\n{reply['setback']}"
    if reply.get("hosts"):
        address = reply["hosts"][0]
        blocked = f"\nIt tried to reach {address}, which the sandbox blocks."
        if address.startswith(("127.", "localhost", "::1")):  # more likely a world's hard-coded address
            return blocked
        return (
            f"{blocked} In trials only, a client that heeds HTTPS_PROXY can reach it with:  {allow_hosts_line(address)}"
        )
    if path := reply.get("raised", {}).get("blocked"):
        return f"\nIt tried to use {path}, which is outside its copy of the repo."
    return ""


def python_ending(reply: Mapping[str, Any], patterns: Sequence[str], seconds: float) -> Ending:
    """A tool that says no because the sandbox was in its way has not refused: it could not do its work."""
    if "raised" in reply:
        refused = reply["raised"]["refusal"] and not _blocked(reply)
        return Ending("refused" if refused else "crashed", detail=describe_exception(reply))
    if _is_refusal(reply["result"], patterns, seconds):
        return Ending(
            "crashed" if _blocked(reply) else "refused", reply["result"], show(reply["result"]) + _blocked(reply)
        )
    return Ending("ok", reply["result"])
