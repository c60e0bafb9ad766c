"""Declares the commands that look at a world or at the installation, and the one that cleans up."""

from typing import Annotated

import typer

from .options import (
    HERE,
    Clock,
    Json,
    Repo,
    Sandbox,
)


def call(
    tool: Annotated[str, typer.Argument(metavar="TOOL")],
    pairs: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="By default, the tool's example.")
    ] = None,
    args: Annotated[str | None, typer.Option(metavar="JSON", help="The arguments as one JSON object.")] = None,
    repo: Repo = HERE,
    clock: Clock = None,
    sandbox: Sandbox = None,
    json: Json = False,
) -> None:
    """Call one tool on a fresh copy of the baseline, and show what it changed."""
    from ..call import call_tool

    call_tool(repo, sandbox, clock, tool, pairs or [], args, json)


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL")],
    world: Annotated[str | None, typer.Option(metavar="NAME", help="By default the first.")] = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="Read a trial's end in this stored run.")
    ] = None,
    trial: Annotated[
        str | None, typer.Option(metavar="SCENARIO[:AGENT][:N]", help="By default the first that did not pass.")
    ] = None,
    repo: Repo = HERE,
    clock: Clock = None,
    sandbox: Sandbox = None,
    json: Json = False,
) -> None:
    """Run one guarded read of the baseline, or of the state in which a trial ended."""
    from ..query import run_query

    run_query(repo, sandbox, clock, sql, world, run, trial, json)


def kinds(repo: Repo = HERE, json: Json = False) -> None:
    """List the kinds of world that are installed."""
    from ..installed import list_kinds

    list_kinds(json)


def schema(
    file: Annotated[str, typer.Argument(metavar="[contract|scenario]")] = "contract",
    repo: Repo = HERE,
    json: Json = False,
) -> None:
    """Print the JSON Schema of the contract or of a scenario."""
    from ..installed import print_schema

    print_schema(file, json)


def doctor(repo: Repo = HERE, json: Json = False) -> None:
    """Say what works on this machine, and how to fix the rest."""
    from ..doctor import run_doctor

    run_doctor(repo, json)


def clean(
    cache: Annotated[bool, typer.Option("--cache", help="Also remove cached environments that no run uses.")] = False,
    keep_runs: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Also remove the repo's stored runs, but for the newest N.")
    ] = None,
    repo: Repo = HERE,
    json: Json = False,
) -> None:
    """Remove what runs left behind when their machine died. Live runs are left alone."""
    from ..clean import clean_up

    clean_up(cache, repo, keep_runs, json)
