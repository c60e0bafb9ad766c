"""The manual's examples are run, on the lending library that they describe. tests/manual has the other checks."""

import re
import shlex
import subprocess
import sys
from typing import get_args

from manual_support import blocks, file_of, page

from orchestrator.project.workspace import Workspace
from orchestrator.records.results import DiagnosisCode


def test_the_readmes_files_pass_and_the_commands_for_reports_write_theirs(library):
    for block in blocks("README.md", "yaml"):
        library.write(file_of(block), block)
    lines = "".join([*blocks("README.md", "sh"), *blocks("docs/reports.md", "sh")]).splitlines()
    for _, *args in [
        shlex.split(line, comments=True) for line in lines if line.startswith(("orch run", "orch report"))
    ]:
        with library.start(*args, cwd=library.path) as process:
            assert (*process.communicate(timeout=300), process.returncode)[-1] == 0, args
    assert "Tides" in (library.path / "report.html").read_text()
    assert "Tides" not in (library.path / "public.html").read_text()
    assert (library.path / "trials.jsonl").stat().st_size and (library.path / "spans.json").stat().st_size


def test_the_scenarios_with_a_simulated_user_and_with_any_reply_are_proved(library):
    library.write("scenarios/lend.yaml", blocks("docs/models.md", "yaml")[-1])
    library.write("scenarios/open.yaml", blocks("docs/runs.md", "yaml")[0])
    assert [scenario.proof for scenario in library.do("prove").scenarios] == ["proved", "proved"]


def test_the_pytest_example_passes(library):
    library.write("test_lending.py", blocks("plugins/pytest-orch/README.md", "python")[0])
    command = [sys.executable, "-m", "pytest", "-q", "test_lending.py"]
    assert "1 passed" in subprocess.run(command, cwd=library.path, capture_output=True, text=True).stdout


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


def test_the_manuals_clock_moves_its_scenario(library):
    contract, scenario = blocks("docs/time.md", "yaml")
    library.write("orch.yaml", (library.path / "orch.yaml").read_text() + contract)
    library.write("scenarios/late.yaml", scenario)
    (trial,) = library.do("run", names=["late"]).trials
    assert (trial.verdict, trial.messages[0][:16]) == ("passed", "It is 2031-04-05")
    assert f"{trial.calls[0].at:%F %H}" == "2031-04-05 19"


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
