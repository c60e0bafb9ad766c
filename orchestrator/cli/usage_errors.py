"""Writes the JSON document and the reports of a command line that Typer has refused, as scripts and CI expect them."""

from argparse import ArgumentError, ArgumentParser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import Exit

from .documents import empty_document, print_document
from .outputs import Outputs


def report_usage_error(command: str, arguments: Sequence[str], error: str) -> None:
    # Typer gives up at the first mistake, and argparse can pass over what it does not know.
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--junit", nargs="?", type=Path)
    parser.add_argument("--html", nargs="?", type=Path)
    parser.add_argument("--report", nargs="?", action="append", const="")
    with suppress(ArgumentError):
        given, others = parser.parse_known_args(arguments)
        redact = "--redact" in others
        outputs = Outputs(as_json=False, reports=given.report, junit=given.junit, html=given.html, redact=redact)
        outputs.replace_stale(command, error, Exit.USAGE, inputs=others)
    if "--json" in arguments:
        print_document(empty_document(command), error, Exit.USAGE)
