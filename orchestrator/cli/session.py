"""What every command shares: where output goes, what a signal does, and how a failure ends."""

import io
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Any, TextIO

from orchestrator.errors import Exit, OrchError
from orchestrator.report.screen import Screen

from .documents import print_document


@dataclass
class Session:
    output: TextIO
    """Standard output. Anything else that prints, such as a user's check, goes to standard error."""
    as_json: bool
    document: dict[str, Any] | None = None
    """With `--json`, printed at the end, however the command ends."""
    status: int = Exit.PASSED
    error: str = ""

    @property
    def for_people(self) -> TextIO:
        return sys.stderr if self.as_json else self.output


def _interrupt(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)  # a second one ends orch at once, and the janitor clears up
    raise KeyboardInterrupt


@contextmanager
def session(as_json: bool, exits: bool = True, **keys: Any) -> Iterator[Session]:
    """`keys` are those of the JSON document, with their empty values. Unless it `exits`, only a failure ends orch."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    current = Session(sys.stdout, as_json, {"version": 1, **keys})
    try:
        with redirect_stdout(sys.stderr):
            yield current
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OrchError, OSError) as error:
        current.error, current.status = str(error), getattr(error, "exit_status", Exit.ERROR)
    except KeyboardInterrupt:
        current.error, current.status = "interrupted", Exit.INTERRUPTED
    except Exception as error:  # Python's own status for this would be 1, which blames the agent
        traceback.print_exc()
        current.error, current.status = f"a fault in orch or a plugin: {type(error).__name__}: {error}", Exit.ERROR
    if not (exits or current.error):
        return
    if current.error:
        Screen(sys.stderr).line(("error: ", "bold red"), current.error)
    if as_json and current.document is not None:
        print_document(current.document, current.error, current.status)
    raise SystemExit(int(current.status))
