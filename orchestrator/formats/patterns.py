"""Match users' regular expressions against what an agent or a tool said, within `limits.check_time`.

A match in `re` that backtracks holds the interpreter, so no other thread could end it. The `regex` library takes a
time limit, which it counts in this process's CPU time, and lets other threads run meanwhile.
"""

import re

from orchestrator.errors import InputError

# An escape or a repeat count is passed over whole, so that only a brace that is plain text is captured.
_PLAIN_BRACE = re.compile(r"\\N\{[^}]*\}|\\.|\{(?:\d+|\d*,\d*)\}|(\{)", re.DOTALL)


class SlowPattern(InputError):
    """A match passed its time limit. That is the fault of whoever wrote the pattern, whatever the text."""


def _escape_plain_brace(match: re.Match[str]) -> str:
    return r"\{" if match[1] else match[0]


def search(pattern: str, text: str, flags: int = 0, *, seconds: float) -> bool:
    """Return whether a pattern in the syntax of `re` occurs in the text. Raises `SlowPattern` after `seconds`."""
    import regex

    # To `re`, `{id}` is plain text. `regex` would take it for a request to match approximately.
    escaped = _PLAIN_BRACE.sub(_escape_plain_brace, pattern)
    try:
        return regex.search(escaped, text, flags, timeout=seconds, concurrent=True) is not None
    except TimeoutError:
        raise SlowPattern(
            f"the regular expression {pattern} took more than {seconds:g}s on {len(text):,} characters "
            "(limits.check_time). Rewrite it so that no text can match in many ways, as it can in (a|aa)+ or .*.*"
        ) from None
