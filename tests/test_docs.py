"""The manual's examples are run, on the lending library that they describe."""

import re
from typing import get_args

import pytest
from support import ROOT
from typer.main import get_command

from orchestrator.cli import app
from orchestrator.contract.entrypoints import AgentEntry, ToolEntry
from orchestrator.contract.fields import Limits
from orchestrator.contract.runtime import Runtime
from orchestrator.contract.scenario import ScenarioFile
from orchestrator.contract.steps import Step
from orchestrator.plugin.registry import installed
from orchestrator.plugin.results import DiagnosisCode
from orchestrator.project.workspace import Workspace


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_the_readmes_files_pass(library):
    for block in blocks("README.md", "yaml"):
        library.write(block.partition("\n")[0].removeprefix("# "), block)
    report = library.do("run")
    assert [trial.verdict for trial in report.trials] == ["passed"]


def test_the_manuals_probes_and_scenario_are_proved(library):
    library.write("orch.yaml", (library.path / "orch.yaml").read_text() + blocks("docs/probes.md", "yaml")[0])
    library.write("scenarios/lend.yaml", blocks("docs/scenarios.md", "yaml")[0])
    report = library.do("prove", strict=True)
    assert (report.gate, [scenario.proof for scenario in report.scenarios]) == ("passed", ["proved"])
    for probe in report.probes:
        suite, _, case = probe.id.split(":")
        assert re.search(rf"`{suite}:\w+:({re.sub(r'-[a-z_]+$', '', case)}|NAME)", page("docs/probes.md")), probe.id


def test_the_manuals_fault_strikes(library):
    library.write("scenarios/lend.yaml", blocks("docs/faults.md", "yaml")[0])
    (trial,) = library.do("run").trials
    assert (trial.stopped, len(trial.others)) == ("crash", 1)
    assert [one.code for one in trial.outcomes[0].diagnoses] == ["effect_despite_timeout"]
    assert [code for code in get_args(DiagnosisCode) if f"`{code}`" not in page("docs/faults.md")] == []


def test_the_manuals_contract_loads(library):
    library.write("requirements.txt", "")
    library.write("orch.yaml", blocks("docs/contract.md", "yaml")[0])
    assert list(Workspace(library.path, None).contract.file.agents) == ["desk", "script"]


def test_the_handle_example_runs(library):
    (example,) = blocks("docs/worlds.md", "python")
    exec(example.replace("path/to/repo", str(library.path)), {})
    assert (library.path / ".orch/baselines").is_dir()


def test_the_plugin_example_fails_a_wordy_agent(library, tmp_path):
    (tmp_path / "orch_brief.py").write_text(blocks("docs/plugins.md", "python")[0])
    (info := tmp_path / "orch_brief-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: orch-brief\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[orch]\nbrief = orch_brief\n")
    library.scenario(solution=library.read("scenarios/lend.yaml")["solution"][:1], checks=[{"max_words": 3}])
    result = library.orch("run", "--json", env={"PYTHONPATH": str(tmp_path)})
    assert result.json["trials"][0]["reason"] == "max_words: the reply has 6 words"


@pytest.mark.parametrize(
    ("model", "name"),
    [(model, "docs/contract.md") for model in (Runtime, ToolEntry, AgentEntry)]
    + [(ScenarioFile, "docs/scenarios.md"), (Limits, "docs/limits.md")],
)
def test_every_key_is_documented(model, name):
    assert [key for key in model.model_fields if f"`{key.rstrip('_')}`" not in page(name)] == []


def test_every_step_check_kind_command_and_flag_is_documented():
    manual = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md"))
    commands = get_command(app).commands
    flags = [flag for command in commands.values() for one in command.params for flag in one.opts if flag[0] == "-"]
    names = [
        *Step.model_fields,
        *installed().checks,
        *installed().faults,
        *installed().kinds,
        *flags,
        *(f"orch {name}" for name in commands),
    ]
    assert [name for name in names if not re.search(rf"(`|## ){re.escape(name)}\b", manual)] == []
