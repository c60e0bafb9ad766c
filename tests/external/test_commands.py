import io
import json
import re
import subprocess
import sys

from support import ROOT

from orchestrator.plugin import Report
from orchestrator.registry import installed
from orchestrator.report.redacting import redacted
from orchestrator.runs.merge import merge
from orchestrator.runs.store import find_run, load_run

SAYS_SO = re.compile(r'State was not verified|"state_verified": ?false|state_verified","value":\{"boolValue":false')


def test_every_report_of_a_merged_and_redacted_run_says_that_state_was_not_verified(desk):
    names = [desk.do("run", trials=2, shard=(index, 2)).run for index in (1, 2)]
    merge([(name, load_run(find_run(desk.path, name))) for name in names], report := Report(command="merge"))
    assert (len(report.trials), report.exit_status) == (2, 0)
    texts = {name: io.StringIO() for name in installed().reporters}
    for name, text in texts.items():
        installed().reporters[name](text).finish(redacted(report))
    assert texts.keys() >= {"junit", "html", "markdown", "annotations", "atif", "otel"}
    assert [name for name, text in texts.items() if not SAYS_SO.search(text.getvalue())] == []


def test_the_command_warns_of_the_real_deployment_and_compare_says_what_was_not_verified(desk):
    result = desk.orch("run", "--json", "--sandbox", "docker", env={"DOCKER_HOST": f"unix://{desk.path}/none"})
    assert (result.returncode, result.json["state_verified"], result.json["gate"]) == (0, False, "")
    assert f"real deployment at {desk.server.url}" in result.stderr and SAYS_SO.search(result.stderr)
    compared = desk.orch("compare", "last", "last", "--json")
    assert SAYS_SO.search(compared.stderr) and compared.json["comparisons"][0]["state_verified"] is False


def test_a_flag_that_needs_a_sandbox_is_refused(desk, own_address):
    for plan in ({"model": "scripted"}, {"faults": ["timeout"]}, {"scheduler": f"tcp://{own_address}"}):
        assert "does not go with an external agent" in desk.do("run", **plan).error and desk.server.asked == []


def test_one_suite_serves_a_sandboxed_and_a_deployed_agent_but_not_in_one_run(library, serve):
    scenario, agents = library.read("scenarios/lend.yaml"), library.read("orch.yaml")["agents"]
    calls = [{"name": step["call"], "args": step["args"]} for step in scenario["solution"] if "call" in step]
    server = serve({"reply": "Lent.", "calls": calls})
    library.contract(agents={**agents, "prod": {"http": server.url, "external": True}})
    assert "Run each by itself" in library.do("run", agents=[*agents, "prod"]).error
    reports = [library.do("run", agents=[name]) for name in (next(iter(agents)), "prod")]
    assert [(one.exit_status, one.state_verified) for one in reports] == [(0, True), (0, False)]


def test_the_manuals_contract_is_provisioned_with_no_variable_set_and_then_runs(desk, monkeypatch):
    desk.write("orch.yaml", re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/external.md").read_text())[1])
    report = desk.do("provision")
    assert (report.exit_status, report.probes, report.state_verified) == (0, [], False)
    monkeypatch.setenv("AGENT_URL", desk.server.url)
    monkeypatch.setenv("AGENT_TOKEN", "tok-4f9a77c1")
    assert desk.trial().verdict == "passed"


def test_a_run_is_resumed_only_on_the_same_deployment(desk, serve, monkeypatch):
    right, desk.server.answer = desk.server.answer, {"reply": "No.", "calls": []}
    desk.deploy(http="${env.DESK_URL}/chat")
    monkeypatch.setenv("DESK_URL", desk.server.url)
    assert len(desk.do("run", trials=3, jobs=1, fail_fast=True).trials) == 1
    monkeypatch.setenv("DESK_URL", serve().url)
    assert "the agent's URL changed" in desk.do("run", trials=3, resume=True).error
    monkeypatch.setenv("DESK_URL", desk.server.url)
    desk.server.answer = right
    assert [one.verdict for one in desk.do("run", trials=3, resume=True).trials] == ["failed", "passed", "passed"]
    assert [one.key for one in desk.do("run", failed=True).trials] == [("lend", "prod", 1)]


def test_a_regrade_uses_todays_checks_and_asks_nobody(desk):
    desk.scenario(checks=[{"called": "lend_book"}, {"not_called": "find_book"}])
    desk.server.answer["tool_calls"].append({"name": "find_book"})
    assert desk.trial().verdict == "failed"
    desk.scenario(checks=[{"called": "lend_book"}, {"same_as_solution": False}])
    report = desk.do("regrade", run="last")
    assert (report.trials[0].verdict, report.state_verified, len(desk.server.asked)) == ("passed", False, 1)


def test_a_project_and_pytest_run_it_without_building_its_worlds(desk):
    desk.contract(worlds={"db": {"kind": "sqlite", "build": [{"sql": "this would not build"}]}})
    with desk.project() as project:
        report = project.run(output=(output := io.StringIO()))
    assert json.loads(report.model_dump_json())["state_verified"] is False and report.exit_status == 0
    assert "real deployment" in output.getvalue() and SAYS_SO.search(output.getvalue())
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=desk.path, capture_output=True, text=True)
    assert "1 passed" in done.stdout and "orch state: not verified" in done.stdout
