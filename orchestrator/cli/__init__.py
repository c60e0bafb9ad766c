"""The `orch` command. This module only assembles it: what each command needs is imported when it runs."""

import atexit
import gc
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from .commands import draft, inspecting, plugin, running, stored_runs


class _RootGroup(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Run the command. A mistake in its options still gives a JSON document and reports."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "format_message"):  # a usage error from Typer
                from .usage_errors import report_usage_error

                report_usage_error(ctx.invoked_subcommand or "", sys.argv[1:], error.format_message())
            raise


app = typer.Typer(
    cls=_RootGroup,
    help="Test a tool-calling agent by what it does to real data.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"orch {version('orch-sandbox')}")
        raise typer.Exit


@app.callback()
def _root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


# `orch --help` lists the commands in this order.
app.command()(running.discover)
app.command()(running.provision)
app.command()(running.prove)
app.command()(running.run)
app.command()(stored_runs.report)
app.command()(stored_runs.regrade)
app.command()(stored_runs.merge)
app.command()(stored_runs.compare)
app.command()(inspecting.call)
app.command()(inspecting.query)
app.command()(inspecting.kinds)
app.command()(inspecting.schema)
app.command()(inspecting.doctor)
app.command()(inspecting.clean)
app.add_typer(draft.app, name="draft")
app.add_typer(plugin.app, name="plugin")


def main() -> None:
    # Imports make many objects and no garbage. Looking through them, now or at the exit, is a sixth of a short run.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    app(prog_name="orch")
