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
    """One command's output streams, and how it is to end."""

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

    def fail(self, error: str, status: int) -> None:
        self.error = error
        self.status = status


def _interrupt(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)  # a second one ends orch at once, and the janitor clears up
    raise KeyboardInterrupt


def _handle_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)


def _escape_unencodable_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@contextmanager
def session(as_json: bool, document: dict[str, Any], exits: bool = True) -> Iterator[Session]:
    """Run a command's work, then print its error and its JSON document, and exit with its status.

    `document` is what `--json` prints if the work stops early. With `exits=False`, only a failure ends orch.
    """
    _escape_unencodable_output()
    _handle_signals()
    current = Session(sys.stdout, as_json, document)
    try:
        with redirect_stdout(sys.stderr):
            yield current
    except BrokenPipeError:  # the reader has left, and Python would fail again when it flushes at the exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OrchError as error:
        current.fail(str(error), error.exit_status)
    except OSError as error:
        current.fail(str(error), Exit.ERROR)
    except KeyboardInterrupt:
        current.fail("interrupted", Exit.INTERRUPTED)
    except Exception as error:  # Python's own status for this would be 1, which blames the agent
        traceback.print_exc()
        current.fail(f"a fault in orch or a plugin: {type(error).__name__}: {error}", Exit.ERROR)
    if not exits and not current.error:
        return
    if current.error:
        Screen(sys.stderr).line(("error: ", "bold red"), current.error)
    if as_json and current.document is not None:
        print_document(current.document, current.error, current.status)
    raise SystemExit(int(current.status))
