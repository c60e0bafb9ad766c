"""Matches users' regular expressions against what an agent or a tool said, within `limits.check_time`.

A match that backtracks holds the interpreter, so no thread of this process could end it. It is made in another.
"""

import atexit
import json
import select
import subprocess
import sys
from collections import deque
from contextlib import suppress

from orchestrator.errors import InputError, WorldUnavailable

_MATCHER = """
import json, os, re, signal, sys
orch = os.getppid()
signal.signal(signal.SIGALRM, lambda *_: os.getppid() == orch or os._exit(0))
for line in sys.stdin:
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
    found = re.search(*json.loads(line))
    signal.setitimer(signal.ITIMER_REAL, 0)
    os.write(1, b"y" if found else b"n")
"""
_idle: deque[subprocess.Popen[bytes]] = deque()


class SlowPattern(InputError):
    """The fault of whoever wrote the pattern, whatever the text."""


def _matcher() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        while (matcher := _idle.pop()).poll() is not None:
            _end(matcher)
        return matcher
    argv, pipe = [sys.executable, "-I", "-S", "-c", _MATCHER], subprocess.PIPE
    return subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd="/")


def _end(matcher: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), matcher:
        matcher.kill()


@atexit.register
def _end_all() -> None:
    while _idle:
        _end(_idle.pop())


def search(pattern: str, text: str, flags: int = 0, *, seconds: float) -> bool:
    matcher, answer = _matcher(), b""
    assert matcher.stdin and matcher.stdout
    try:
        with suppress(BrokenPipeError):
            matcher.stdin.write(json.dumps([pattern, text, flags]).encode() + b"\n")
            matcher.stdin.flush()
        poll = select.poll()
        poll.register(matcher.stdout, select.POLLIN)
        if not poll.poll(seconds * 1000):
            raise SlowPattern(
                f"the regular expression {pattern} took more than {seconds:g}s on {len(text):,} characters "
                "(limits.check_time). Rewrite it so that no text can match in many ways, as it can in (a+)+ or .*.*"
            )
        if not (answer := matcher.stdout.read(1)):
            raise WorldUnavailable(f"the process that matched the regular expression {pattern} was killed")
        return answer == b"y"
    finally:
        (_idle.append if answer else _end)(matcher)
