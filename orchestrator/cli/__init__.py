"""The `orch` command. This module only declares it: what each command needs is imported when it runs."""

import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperGroup


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """With `--json`, a mistake in the options gives a document too."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if "--json" in sys.argv and hasattr(error, "format_message"):
                from .documents import empty_document, print_document

                print_document(empty_document(ctx.invoked_subcommand or ""), error.format_message(), 2)
            raise


app = typer.Typer(
    cls=_Commands,
    help="Test a tool-calling agent by what it does to real data.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Repo = Annotated[Path, typer.Option("--repo", metavar="DIR", help="The agent's repository.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document; all else goes to standard error.")]
Sandbox = Annotated[
    str | None, typer.Option("--sandbox", metavar="NAME", help="auto, docker, local or unconfined. Also ORCH_SANDBOX.")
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
HERE = Path()


def _rate(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (rate := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) <= 1:
            return rate
    raise typer.BadParameter(f"{text} is not a rate from 0 to 1, such as 0.9 or 90%")


MinPassRate = Annotated[
    float | None,
    typer.Option(parser=_rate, metavar="RATE", help="Pass if each agent passes this share of its trials, such as 0.9."),
]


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
    repo: Repo = HERE, sandbox: Sandbox = None, jobs: Jobs = None, report: Reports = None, json: Json = False
) -> None:
    """Write orch.yaml if there is none; build the worlds, freeze them, and run the gate."""
    from .stages import Plan, run_stages

    run_stages(Plan("provision", repo, sandbox, jobs), json, report or [])


@app.command()
def prove(
    names: Names = None,
    repo: Repo = HERE,
    tag: Tags = None,
    strict: Strict = False,
    sandbox: Sandbox = None,
    jobs: Jobs = None,
    report: Reports = None,
    json: Json = False,
) -> None:
    """Show that each scenario is ready, can be solved, and is failed by an agent that does nothing."""
    from .stages import Plan, run_stages

    run_stages(Plan("prove", repo, sandbox, jobs, names or (), tag or (), strict), json, report or [])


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
    report: Reports = None,
    json: Json = False,
) -> None:
    """Provision and prove, then run the agent and grade what it changed."""
    from .stages import Plan, run_stages

    plan = Plan("run", repo, sandbox, jobs, names or (), tag or (), strict, agent or (), trials, fault or ())
    run_stages(replace(plan, min_pass_rate=min_pass_rate, model=model), json, report or [])


@app.command()
def compare(
    base: Annotated[str, typer.Argument(metavar="BASE", help="A stored run: its name, its folder, last or last~N.")],
    other: Annotated[str, typer.Argument(metavar="OTHER")],
    margin: Annotated[
        float | None, typer.Option(parser=_rate, metavar="RATE", help="A drop in the pass rate that is accepted.")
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
    repo: Repo = HERE,
    sandbox: Sandbox = None,
    json: Json = False,
) -> None:
    """Run one guarded read of the baseline."""
    from .explore import run_query

    run_query(repo, sandbox, sql, world, json)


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
    repo: Repo = HERE,
    json: Json = False,
) -> None:
    """Remove what runs left behind when their machine died. Live runs are left alone."""
    from .clean import clean_up

    clean_up(cache, json)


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
    app(prog_name="orch")
