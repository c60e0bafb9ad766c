"""Declares `orch plugin` and its subcommands."""

from pathlib import Path
from typing import Annotated

import typer

from .options import (
    HERE,
    Json,
    Repo,
    Sandbox,
)

app = typer.Typer(help="Write and check kinds of world.", no_args_is_help=True, rich_markup_mode=None)


@app.command("new")
def plugin_new(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    repo: Annotated[Path, typer.Option("--repo", metavar="DIR", help="Where to put the package's folder.")] = HERE,
    json: Json = False,
) -> None:
    """Write a package with a kind that installs and passes as it stands."""
    from ..plugins import new_plugin

    new_plugin(name, repo, json)


@app.command("check")
def plugin_check(
    kind: Annotated[str, typer.Argument(metavar="KIND")], repo: Repo = HERE, sandbox: Sandbox = None, json: Json = False
) -> None:
    """Run the conformance checks that the built-in kinds pass."""
    from ..plugins import check_plugin

    check_plugin(kind, sandbox, json)
