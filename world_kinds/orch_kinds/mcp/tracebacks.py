"""Tells a tool's bug from its own `raise`, which a client is shown alike.

Version 2 of the SDK answers any exception that it did not expect with the same few words, and logs the traceback first.
As for a Python tool, the deepest frame decides. Where the log does not show that, the call stays a refusal.
"""

import re
from collections.abc import Callable

from orchestrator.formats.shortening import start_of
from orchestrator.plugin import Ending

_LIBRARY = re.compile(r"^<|-packages/|/lib/python")
_EXCEPTION = re.compile(r"^ *[\w.]+(?:Error|Exception)(?::| *$)", re.MULTILINE)
_HTTP_REFUSAL = re.compile(r"(?:HTTPError|HTTPStatusError|ClientResponseError): \D*4\d\d\b")


def _is_bug(traceback: str) -> bool:
    """Return whether the deepest frame is neither a `raise` or `assert` of the repo's own nor an API's refusal."""
    text = " ".join(traceback.split())  # with rich installed, the SDK folds its log's lines
    _, has_frame, deepest_frame = text.rpartition('File "')
    if not has_frame:
        return False
    file, _, rest = deepest_frame.partition('"')
    if _HTTP_REFUSAL.search(rest):
        return False
    if _LIBRARY.search(file.replace(" ", "")):
        return True
    return not re.search(r"\b(raise|assert)\b", rest)


def _last_traceback(tool: str, log: str) -> str:
    """Return the traceback of the exception behind the tool's last failure. Another tool may have failed since."""
    pieces = re.split(rf"Error\s+executing\s+tool\s+{re.escape(tool)}(?!\S)", log)
    up_to_failure = "".join(pieces[:-1])
    up_to_cause, _, _ = up_to_failure.rpartition("The above exception")
    _, _, traceback = up_to_cause.rpartition("Traceback (most recent")
    return traceback


def explain_from_log(tool: str, ending: Ending, log: Callable[[], str]) -> Ending:
    """Add the logged exception to an ending that has only the SDK's few words. If it was a bug, the call crashed."""
    if ending.detail != f"Error executing tool {tool}":
        return ending
    traceback = _last_traceback(tool, log())
    detail = ending.detail
    exceptions = list(_EXCEPTION.finditer(traceback))
    if exceptions:
        message = " ".join(traceback[exceptions[-1].start() :].split())
        detail += f": {start_of(message, 1000)}"
    if _is_bug(traceback):
        return Ending("crashed", ending.result, detail)
    return Ending(ending.status, ending.result, detail)
