"""Every name that a user can write is in the manual."""

import re

import pytest
from manual_support import PAGES, page
from typer.main import get_command

from orchestrator.cli import app
from orchestrator.contract.entrypoints import AgentEntry, ToolEntry
from orchestrator.contract.fields import Limits
from orchestrator.contract.models import Models, Provider
from orchestrator.contract.runtime import Runtime
from orchestrator.contract.scenario import ScenarioFile
from orchestrator.contract.steps import Step
from orchestrator.registry import installed

MANUAL = "".join(page(name) for name in PAGES if name.startswith("docs/"))


def commands(group, path="orch"):
    for name, command in group.commands.items():
        yield from (
            commands(command, f"{path} {name}") if hasattr(command, "commands") else [(f"{path} {name}", command)]
        )


COMMANDS = dict(commands(get_command(app)))


@pytest.mark.parametrize(
    ("model", "name"),
    [(model, "docs/contract.md") for model in (Runtime, ToolEntry, AgentEntry)]
    + [(model, "docs/models.md") for model in (Models, Provider)]
    + [(ScenarioFile, "docs/scenarios.md"), (Limits, "docs/limits.md")],
)
def test_every_key_is_documented(model, name):
    assert [key for key in model.model_fields if f"`{key.rstrip('_')}`" not in page(name)] == []


def test_every_step_check_fault_and_kind_is_documented():
    names = [*Step.model_fields, *installed().checks, *installed().faults, *installed().kinds]
    assert [name for name in names if not re.search(rf"(`|## ){re.escape(name)}\b", MANUAL)] == []


@pytest.mark.parametrize(("name", "command"), COMMANDS.items(), ids=COMMANDS)
def test_every_command_is_documented_with_its_flags_on_a_page_that_names_it(name, command):
    naming = [text for text in map(page, PAGES) if re.search(rf"(?m)(`|^){name}\b", text)]
    assert naming
    code = " ".join(re.findall(r"`[^`\n]+`", "".join([*naming, page("docs/commands.md")])))
    flags = [flag for one in command.params for flag in one.opts if flag.startswith("--")]
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", code)] == []
