"""The `orch` command. This module only declares it: what each command needs is imported when it runs."""

import atexit
import gc
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperGroup

from .draft_commands import draft
from .options import (
    HERE,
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
    Stored,
    Strict,
    Tags,
    rate,
)


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A mistake in the options gives a JSON document and reports too."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "format_message"):
                from .refusals import answer_refused

                answer_refused(ctx.invoked_subcommand or "", sys.argv[1:], error.format_message())
            raise


app = typer.Typer(
    cls=_Commands,
    help="Test a tool-calling agent by what it does to real data.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"orch {version('orch-sandbox')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def discover(repo: Repo = HERE, json: Json = False) -> None:
    """Print the contract that the source implies, or how orch.yaml has drifted from it. Runs and writes nothing."""
    from .discovery import print_discovery

    print_discovery(repo, json)


@app.command()
def provision(
    repo: Repo = HERE,
    sandbox: Sandbox = None,
    jobs: Jobs = None,
    report: Reports = None,
    junit: Junit = None,
    html: Html = None,
    redact: Redact = False,
    json: Json = False,
) -> None:
    """Write orch.yaml if there is none; build the worlds, freeze them, and run the gate."""
    from .stages import Outputs, Plan, run_stages

    run_stages(Plan("provision", repo, sandbox, jobs), Outputs(json, report, junit, html, redact))


@app.command()
def prove(
    names: Names = None,
    repo: Repo = HERE,
    tag: Tags = None,
    strict: Strict = False,
    sandbox: Sandbox = None,
    jobs: Jobs = None,
    report: Reports = None,
    junit: Junit = None,
    html: Html = None,
    redact: Redact = False,
    json: Json = False,
) -> None:
    """Show that each scenario is ready, can be solved, and is failed by an agent that does nothing."""
    from .stages import Outputs, Plan, run_stages

    run_stages(
        Plan("prove", repo, sandbox, jobs, names or (), tag or (), strict), Outputs(json, report, junit, html, redact)
    )


@app.command()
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
        Literal["live", "scripted", "record", "replay"] | None,
        typer.Option(help="What answers the agent's requests for a model. By default the contract's, or live."),
    ] = None,
    strict: Strict = False,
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
    from .stages import Outputs, Plan, run_stages

    plan = Plan("run", repo, sandbox, jobs, names or (), tag or (), strict, agent or (), trials, fault or ())
    plan = replace(plan, min_pass_rate=min_pass_rate, model=model, shard=shard, scheduler=scheduler)
    run_stages(
        replace(plan, resume=resume, failed=failed, fail_fast=fail_fast), Outputs(json, report, junit, html, redact)
    )


@app.command("report")
def report_(
    run: Stored = "last",
    repo: Repo = HERE,
    report: Reports = None,
    junit: Junit = None,
    html: Html = None,
    redact: Redact = False,
    json: Json = False,
) -> None:
    """Show a stored run again, or write it in another format."""
    from .stages import Outputs, show_run

    show_run(repo, run, Outputs(json, report, junit, html, redact))


@app.command()
def regrade(
    run: Stored = "last",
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
    from .stages import Outputs, Plan, run_stages

    plan = Plan("regrade", repo, sandbox, jobs, min_pass_rate=min_pass_rate, run=run)
    run_stages(plan, Outputs(json, report, junit, html, redact))


@app.command()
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
    from .stages import Outputs, merge_runs

    merge_runs(repo, runs, min_pass_rate, Outputs(json, report, junit, html, redact))


@app.command()
def compare(
    base: Annotated[str, typer.Argument(metavar="BASE", help="A stored run: its name, its folder, last or last~N.")],
    other: Annotated[str, typer.Argument(metavar="OTHER")],
    margin: Annotated[
        float | None, typer.Option(parser=rate, metavar="RATE", help="A drop in the pass rate that is accepted.")
    ] = None,
    repo: Repo = HERE,
    json: Json = False,
) -> None:
    """Compare two stored runs. Exits 1 if the other is clearly worse."""
    from .comparing import compare_runs

    compare_runs(repo, base, other, margin or 0.0, json)


@app.command()
def call(
    tool: Annotated[str, typer.Argument(metavar="TOOL")],
    pairs: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="By default, the tool's example.")
    ] = None,
    args: Annotated[str | None, typer.Option(metavar="JSON", help="The arguments as one JSON object.")] = None,
    repo: Repo = HERE,
    sandbox: Sandbox = None,
    json: Json = False,
) -> None:
    """Call one tool on a fresh copy of the baseline, and show what it changed."""
    from .explore import call_tool

    call_tool(repo, sandbox, tool, pairs or [], args, json)


@app.command()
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
    sandbox: Sandbox = None,
    json: Json = False,
) -> None:
    """Run one guarded read of the baseline, or of the state in which a trial ended."""
    from .explore import run_query

    run_query(repo, sandbox, sql, world, run, trial, json)


@app.command()
def kinds(repo: Repo = HERE, json: Json = False) -> None:
    """List the kinds of world that are installed."""
    from .installed import list_kinds

    list_kinds(json)


@app.command()
def schema(
    file: Annotated[str, typer.Argument(metavar="[contract|scenario]")] = "contract",
    repo: Repo = HERE,
    json: Json = False,
) -> None:
    """Print the JSON Schema of the contract or of a scenario."""
    from .installed import print_schema

    print_schema(file, json)


@app.command()
def doctor(repo: Repo = HERE, json: Json = False) -> None:
    """Say what works on this machine, and how to fix the rest."""
    from .doctor import examine

    examine(repo, json)


@app.command()
def clean(
    cache: Annotated[bool, typer.Option("--cache", help="Also remove cached environments that no run uses.")] = False,
    keep_runs: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Also remove the repo's stored runs, but for the newest N.")
    ] = None,
    repo: Repo = HERE,
    json: Json = False,
) -> None:
    """Remove what runs left behind when their machine died. Live runs are left alone."""
    from .clean import clean_up

    clean_up(cache, repo, keep_runs, json)


app.add_typer(draft, name="draft")

plugin = typer.Typer(help="Write and check kinds of world.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(plugin, name="plugin")


@plugin.command("new")
def plugin_new(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    repo: Annotated[Path, typer.Option("--repo", metavar="DIR", help="Where to put the package's folder.")] = HERE,
    json: Json = False,
) -> None:
    """Write a package with a kind that installs and passes as it stands."""
    from .plugins import new_plugin

    new_plugin(name, repo, json)


@plugin.command("check")
def plugin_check(
    kind: Annotated[str, typer.Argument(metavar="KIND")], repo: Repo = HERE, sandbox: Sandbox = None, json: Json = False
) -> None:
    """Run the conformance checks that the built-in kinds pass."""
    from .plugins import check_plugin

    check_plugin(kind, sandbox, json)


def main() -> None:
    # Imports make many objects and no garbage. Looking through them, now or at the exit, is a sixth of a short run.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    app(prog_name="orch")
