"""Tells a tool's bug from its own `raise`, which a client is shown alike.

Version 2 of the SDK answers any exception that it did not expect with the same few words, and logs the traceback first.
As for a Python tool, the deepest frame decides. Where the log does not show that, the call stays a refusal.
"""

import re
from collections.abc import Callable

from orchestrator.plugin import Ending

_LIBRARY = re.compile(r"^<|-packages/|/lib/python")
_EXCEPTION = re.compile(r"^ *[\w.]+(?:Error|Exception)(?::| *$)", re.MULTILINE)
_HTTP_REFUSAL = re.compile(r"(?:HTTPError|HTTPStatusError|ClientResponseError): \D*4\d\d\b")


def _is_bug(traceback: str) -> bool:
    text = " ".join(traceback.split())  # with rich installed, the SDK folds its log's lines
    _, has_frame, deepest = text.rpartition('File "')
    file, _, rest = deepest.partition('"')
    chosen = not _LIBRARY.search(file.replace(" ", "")) and re.search(r"\b(raise|assert)\b", rest)
    return bool(has_frame) and not (chosen or _HTTP_REFUSAL.search(rest))


def explained(tool: str, ending: Ending, log: Callable[[], str]) -> Ending:
    if ending.detail != f"Error executing tool {tool}":
        return ending
    # Another tool may have failed since.
    *before, _ = re.split(rf"Error\s+executing\s+tool\s+{re.escape(tool)}(?!\S)", log())
    cause = "".join(before).rpartition("The above exception")[0].rpartition("Traceback (most recent")[2]
    raised = [" ".join(cause[found.start() :].split())[:1000] for found in _EXCEPTION.finditer(cause)]
    detail = ": ".join([ending.detail, *raised[-1:]])
    return Ending("crashed" if _is_bug(cause) else ending.status, ending.result, detail)
