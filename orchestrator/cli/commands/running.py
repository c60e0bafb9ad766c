"""Declares the commands that lead from a repo to a run: discover, provision, prove and run."""

from typing import Annotated, Literal

import typer

from .options import (
    HERE,
    Clock,
    Html,
    Jobs,
    Json,
    Junit,
    MinPassRate,
    Names,
    Redact,
    Repo,
    Reports,
    Sandbox,
    Shard,
    Strict,
    Tags,
    UpdateSnapshots,
)


def discover(repo: Repo = HERE, json: Json = False) -> None:
    """Print the contract that the source implies, or how orch.yaml has drifted from it. Runs and writes nothing."""
    from ..discover import print_discovery

    print_discovery(repo, json)


def provision(
    repo: Repo = HERE,
    clock: Clock = None,
    sandbox: Sandbox = None,
    jobs: Jobs = None,
    report: Reports = None,
    junit: Junit = None,
    html: Html = None,
    redact: Redact = False,
    json: Json = False,
) -> None:
    """Write orch.yaml if there is none; build the worlds, freeze them, and run the gate."""
    from ..stages import Outputs, Plan, run_stages

    run_stages(Plan("provision", repo, sandbox, jobs, clock), Outputs(json, report, junit, html, redact))


def prove(
    names: Names = None,
    repo: Repo = HERE,
    tag: Tags = None,
    strict: Strict = False,
    update_snapshots: UpdateSnapshots = False,
    clock: Clock = None,
    sandbox: Sandbox = None,
    jobs: Jobs = None,
    report: Reports = None,
    junit: Junit = None,
    html: Html = None,
    redact: Redact = False,
    json: Json = False,
) -> None:
    """Show that each scenario is ready, can be solved, and is failed by an agent that does nothing."""
    from ..stages import Outputs, Plan, run_stages

    plan = Plan(
        "prove",
        repo,
        sandbox,
        jobs,
        clock,
        names=names or (),
        tags=tag or (),
        strict=strict,
        update_snapshots=update_snapshots,
    )
    run_stages(plan, Outputs(json, report, junit, html, redact))


def run(
    names: Names = None,
    repo: Repo = HERE,
    agent: Annotated[list[str] | None, typer.Option(metavar="NAME", help="By default the first. Repeatable.")] = None,
    tag: Tags = None,
    trials: Annotated[int, typer.Option(min=1, metavar="N", help="Runs of each agent on each scenario.")] = 1,
    fault: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help="Lay this fault on each writing call of each solution in turn. Repeatable."),
    ] = None,
    min_pass_rate: MinPassRate = None,
    model: Annotated[
        Literal["live", "scripted", "record", "replay", "refresh"] | None,
        typer.Option(help="What answers the agent's requests for a model. By default the contract's, or live."),
    ] = None,
    strict: Strict = False,
    update_snapshots: UpdateSnapshots = False,
    clock: Clock = None,
    sandbox: Sandbox = None,
    jobs: Jobs = None,
    shard: Shard = None,
    resume: Annotated[bool, typer.Option("--resume", help="Run only what the same command left undone.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="Run only what did not pass in the last run.")] = False,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at the first trial that does not pass.")] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the trials on the workers of this Dask scheduler.")
    ] = None,
    report: Reports = None,
    junit: Junit = None,
    html: Html = None,
    redact: Redact = False,
    json: Json = False,
) -> None:
    """Provision and prove, then run the agent and grade what it changed."""
    from ..stages import Outputs, Plan, run_stages

    plan = Plan(
        command="run",
        repo=repo,
        sandbox=sandbox,
        jobs=jobs,
        clock=clock,
        names=names or (),
        tags=tag or (),
        strict=strict,
        update_snapshots=update_snapshots,
        agents=agent or (),
        trials=trials,
        faults=fault or (),
        min_pass_rate=min_pass_rate,
        model=model,
        shard=shard,
        resume=resume,
        failed=failed,
        fail_fast=fail_fast,
        scheduler=scheduler,
    )
    run_stages(plan, Outputs(json, report, junit, html, redact))
