"""The flags, each named after its counterpart in `orch run`."""

from argparse import ArgumentTypeError
from contextlib import suppress

import pytest


def _parse_trials(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text} is not a whole number from 1 up")
    return int(text)


def _parse_rate(text: str) -> float:
    with suppress(ValueError):
        share = float(text.removesuffix("%"))
        if text.endswith("%"):
            share /= 100
        if 0 <= share <= 1:
            return share
    raise ArgumentTypeError(f"{text} is not a rate from 0 to 1, such as 0.9 or 90%")


def add_options(parser: pytest.Parser) -> None:
    add = parser.getgroup("orch", "orch's scenarios").addoption
    add("--orch-agent", action="append", default=[], metavar="NAME", help="Repeatable; by default the first agent.")
    add("--orch-tag", action="append", default=[], metavar="TAG", help="Only scenarios with this tag. Repeatable.")
    add("--orch-trials", type=_parse_trials, default=1, metavar="N", help="Runs of the agent in each test.")
    add("--orch-min-pass-rate", type=_parse_rate, metavar="RATE", help="The share of a test's trials that must pass.")
    modes = ("live", "scripted", "record", "replay", "refresh")
    add("--orch-model", choices=modes, help="Where the model's answers come from.")
    add("--orch-update-snapshots", action="store_true", help="Accept what the tools now do.")
    add("--orch-sandbox", metavar="NAME", help="auto, docker, local or unconfined. Also ORCH_SANDBOX.")
    parser.addini("orch_repo", "The folder that has orch.yaml, if that is not above the tests.")
