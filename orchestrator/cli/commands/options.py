"""The options that commands share."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

Repo = Annotated[Path, typer.Option("--repo", metavar="DIR", help="The agent's repository.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document; all else goes to standard error.")]
Sandbox = Annotated[
    str | None, typer.Option("--sandbox", metavar="NAME", help="auto, docker, local or unconfined. Also ORCH_SANDBOX.")
]
Clock = Annotated[
    str | None,
    typer.Option(
        "--clock",
        metavar="TIME",
        help="The time in the worlds, such as 2031-03-05T19:00:00Z or +31d.",
    ),
]
Jobs = Annotated[
    int | None, typer.Option("--jobs", min=1, metavar="N", help="At once; by default one per CPU, up to 8.")
]
Reports = Annotated[
    list[str] | None, typer.Option("--report", metavar="ID=FILE", help="Also write this reporter's output. Repeatable.")
]
Names = Annotated[
    list[str] | None, typer.Argument(metavar="[NAME]...", help="Scenarios, folders or globs; by default all.")
]
Tags = Annotated[
    list[str] | None, typer.Option("--tag", metavar="TAG", help="Only scenarios with this tag. Repeatable.")
]
Strict = Annotated[bool, typer.Option("--strict", help="Block a scenario that a mutant of its solution passes.")]
UpdateSnapshots = Annotated[
    bool, typer.Option("--update-snapshots", help="Accept what the tools now do, and remove snapshots of no scenario.")
]
HERE = Path()


def parse_rate(text: str) -> float:
    with suppress(ValueError):
        share = float(text.removesuffix("%"))
        if text.endswith("%"):
            share /= 100
        if 0 <= share <= 1:
            return share
    raise typer.BadParameter(f"{text} is not a rate from 0 to 1, such as 0.9 or 90%")


MinPassRate = Annotated[
    float | None,
    typer.Option(
        parser=parse_rate, metavar="RATE", help="Pass if each agent passes this share of its trials, such as 0.9."
    ),
]
Junit = Annotated[Path | None, typer.Option("--junit", metavar="FILE", help="Also write JUnit XML.")]
Html = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Also write one self-contained page.")]
Redact = Annotated[bool, typer.Option("--redact", help="Hide rows' values and all that was said, in every report.")]
StoredRun = Annotated[str, typer.Argument(metavar="[RUN]", help="A stored run: its name, its folder, last or last~N.")]


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if match:
        shard = int(match[1])
        shards = int(match[2])
        if 1 <= shard <= shards:
            return shard, shards
    raise typer.BadParameter(f"{text} is not I/N with I from 1 to N, such as 2/4")


Shard = Annotated[
    Any, typer.Option(parser=_parse_shard, metavar="I/N", help="Run only this part of the trials, from 1.")
]
