"""What a command line that is refused still owes: its JSON document, and reports that say so."""

from argparse import ArgumentError, ArgumentParser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import Exit

from .documents import empty_document, print_document
from .outputs import Outputs


def answer_refused(command: str, arguments: Sequence[str], error: str) -> None:
    # Typer gives up at the first mistake, and argparse can pass over what it does not know.
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--junit", nargs="?", type=Path)
    parser.add_argument("--html", nargs="?", type=Path)
    parser.add_argument("--report", nargs="?", action="append", const="")
    with suppress(ArgumentError):
        given, others = parser.parse_known_args(arguments)
        outputs = Outputs(False, given.report, given.junit, given.html, "--redact" in others)
        outputs.replace_stale(command, error, Exit.USAGE, inputs=others)
    if "--json" in arguments:
        print_document(empty_document(command), error, Exit.USAGE)
