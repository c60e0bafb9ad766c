"""Declares the commands that work on stored runs: report, regrade, merge and compare."""

from typing import Annotated

import typer

from .options import (
    HERE,
    Html,
    Jobs,
    Json,
    Junit,
    MinPassRate,
    Redact,
    Repo,
    Reports,
    Sandbox,
    StoredRun,
    parse_rate,
)


def report(
    run: StoredRun = "last",
    repo: Repo = HERE,
    report: Reports = None,
    junit: Junit = None,
    html: Html = None,
    redact: Redact = False,
    json: Json = False,
) -> None:
    """Show a stored run again, or write it in another format."""
    from ..stages import Outputs, show_run

    show_run(repo, run, Outputs(json, report, junit, html, redact))


def regrade(
    run: StoredRun = "last",
    repo: Repo = HERE,
    min_pass_rate: MinPassRate = None,
    sandbox: Sandbox = None,
    jobs: Jobs = None,
    report: Reports = None,
    junit: Junit = None,
    html: Html = None,
    redact: Redact = False,
    json: Json = False,
) -> None:
    """Apply today's checks to a stored run, without the agent."""
    from ..stages import Outputs, Plan, run_stages

    plan = Plan("regrade", repo, sandbox, jobs, min_pass_rate=min_pass_rate, run=run)
    run_stages(plan, Outputs(json, report, junit, html, redact))


def merge(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="The shards, or folders that hold them.")],
    repo: Repo = HERE,
    min_pass_rate: MinPassRate = None,
    report: Reports = None,
    junit: Junit = None,
    html: Html = None,
    redact: Redact = False,
    json: Json = False,
) -> None:
    """Join the shards of a run into one."""
    from ..stages import Outputs, merge_runs

    merge_runs(repo, runs, min_pass_rate, Outputs(json, report, junit, html, redact))


def compare(
    base: Annotated[str, typer.Argument(metavar="BASE", help="A stored run: its name, its folder, last or last~N.")],
    other: Annotated[str, typer.Argument(metavar="OTHER")],
    margin: Annotated[
        float | None, typer.Option(parser=parse_rate, metavar="RATE", help="A drop in the pass rate that is accepted.")
    ] = None,
    repo: Repo = HERE,
    json: Json = False,
) -> None:
    """Compare two stored runs. Exits 1 if the other is clearly worse."""
    from ..compare import compare_runs

    compare_runs(repo, base, other, margin or 0.0, json)
