"""Declares `orch draft` and its stages."""

from typing import Annotated

import typer

from .options import HERE, Jobs, Json, Repo, Sandbox

app = typer.Typer(
    help="Have a model propose the contract, the baseline or scenarios. The gate and the proof decide.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Say = Annotated[str | None, typer.Option("--say", metavar="TEXT", help="A wish or a correction for the model.")]
Yes = Annotated[bool, typer.Option("--yes", help="Write the changes without asking.")]
Model = Annotated[str | None, typer.Option("--model", metavar="NAME", help="Also ORCH_DRAFT_MODEL, or model.draft.")]
Provider = Annotated[
    str | None, typer.Option("--provider", metavar="NAME", help="openai, anthropic or one of model.providers.")
]
Turns = Annotated[
    int | None, typer.Option("--max-turns", min=1, metavar="N", help="By default 20, and 4 for each tool, up to 200.")
]
Tokens = Annotated[int | None, typer.Option("--max-tokens", min=1, metavar="N", help="By default 25,000 a turn.")]
Restart = Annotated[bool, typer.Option("--restart", help="Forget the earlier draft. Your files stay as they are.")]


@app.command()
def contract(
    sources: Annotated[
        list[str] | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="Use this exported definition, and no model. Repeatable; - reads standard input.",
        ),
    ] = None,
    say: Say = None,
    yes: Yes = False,
    model: Model = None,
    provider: Provider = None,
    max_turns: Turns = None,
    max_tokens: Tokens = None,
    restart: Restart = False,
    repo: Repo = HERE,
    sandbox: Sandbox = None,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Settle what discovery left open, and record the arguments and the rules."""
    from ..drafts import DraftOptions, Interaction, draft_definitions, draft_with_model

    options = DraftOptions("contract", repo, sandbox, jobs, model, provider, max_turns, max_tokens, restart)
    interaction = Interaction(say, yes, json)
    if sources:
        draft_definitions(options, interaction, sources)
    else:
        draft_with_model(options, interaction)


@app.command()
def world(
    say: Say = None,
    yes: Yes = False,
    model: Model = None,
    provider: Provider = None,
    max_turns: Turns = None,
    max_tokens: Tokens = None,
    restart: Restart = False,
    repo: Repo = HERE,
    sandbox: Sandbox = None,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Add rows, examples, sequences and goals until the gate passes."""
    from ..drafts import DraftOptions, Interaction, draft_with_model

    options = DraftOptions("world", repo, sandbox, jobs, model, provider, max_turns, max_tokens, restart)
    draft_with_model(options, Interaction(say, yes, json))


@app.command()
def scenarios(
    from_run: Annotated[
        str | None,
        typer.Option("--from-run", metavar="RUN", help="Make a scenario of a trial in this run, with no model."),
    ] = None,
    trial: Annotated[
        str | None, typer.Option(metavar="SCENARIO[:AGENT][:N]", help="With --from-run: which trial.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="With --from-run: the new scenario's.")
    ] = None,
    say: Say = None,
    yes: Yes = False,
    model: Model = None,
    provider: Provider = None,
    max_turns: Turns = None,
    max_tokens: Tokens = None,
    restart: Restart = False,
    repo: Repo = HERE,
    sandbox: Sandbox = None,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Cover each tool, rule and refusal with scenarios that pass the strict proof."""
    from ..drafts import DraftOptions, Interaction, draft_from_run, draft_with_model

    options = DraftOptions("scenarios", repo, sandbox, jobs, model, provider, max_turns, max_tokens, restart)
    interaction = Interaction(say, yes, json)
    if from_run is not None:
        draft_from_run(options, interaction, from_run, trial, name)
    elif trial or name:
        raise typer.BadParameter("--trial and --name go with --from-run RUN")
    else:
        draft_with_model(options, interaction)
