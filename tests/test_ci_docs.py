"""The workflows in the manual: one is linted, and the orch commands of both are run as they are written."""

import os
import re
import shutil
import subprocess
from string import Template
from xml.etree import ElementTree

from ruamel.yaml import YAML
from support import ORCH, ROOT, require

GITHUB, GITLAB = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(encoding="utf-8"), re.DOTALL)


def shell(folder, scripts, env):
    """The exit status of the one script that calls orch."""
    (script,) = [one for one in scripts if re.search(r"\borch [a-z]", one)]
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("GITHUB_")}
    env = {**inherited, "PATH": f"{ORCH.parent}{os.pathsep}{os.environ['PATH']}", **env}
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    print(script, done.stdout, done.stderr)
    return done.returncode


def another_runner(library, artifact):
    folder = shutil.copytree(library.path, library.path.with_name("next"), ignore=shutil.ignore_patterns(".orch"))
    assert list((folder / artifact).iterdir())
    return folder


def test_actionlint_accepts_the_github_workflow_and_rejects_a_typo_in_it():
    actionlint = shutil.which("actionlint") or shutil.which("actionlint", path=ROOT / ".venv/actionlint/bin")
    require(actionlint, "actionlint")

    def problems(text):
        done = subprocess.run([actionlint, "-"], input=text, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    assert problems(GITHUB) == (0, "")
    assert "shrad" in problems(GITHUB.replace("matrix.shard", "matrix.shrad"))[1]


def test_the_github_workflow_leaves_an_agents_failure_to_the_merge(library, tmp_path):
    look = [{"call": "find_book", "args": {"book_id": 10}}]
    library.scenario("browse", instruction="Is book 10 in?", solution=look, checks=[{"called": "find_book"}])
    assert library.do("run", model="record").exit_status == 1
    workflow, summary = YAML(typ="safe").load(GITHUB), tmp_path / "summary.md"
    shard, verdict = workflow["jobs"].values()
    env = {**workflow["env"], "GITHUB_STEP_SUMMARY": str(summary)}
    numbers = shard["strategy"]["matrix"]["shard"]
    for number in numbers:  # there are fewer trials than shards
        own = {"SHARD": str(number), "SHARDS": str(len(numbers))}
        assert shell(library.path, [step.get("run", "") for step in shard["steps"]], env | own) == 0
    assert not summary.exists()
    folder = another_runner(library, shard["steps"][-1]["with"]["path"])
    merge = [step.get("run", "") for step in verdict["steps"]]
    assert shell(folder, merge, env) == 1
    assert "browse" in summary.read_text()
    assert "<html" in (folder / verdict["steps"][-1]["with"]["path"]).read_text()
    (folder / "shards/2.json").unlink()
    assert shell(folder, merge, env) == 2


def test_the_gitlab_workflow_caches_the_environment_and_reports_a_shard_that_failed(library):
    library.scenario("unsolvable", instruction="Hello.", solution=[], checks=[{"state": {"loans.count": 2}}])
    assert library.do("run", names=["lend"], model="record").exit_status == 0
    library.write("requirements.txt", "")
    library.contract(runtime={"install": "requirements.txt"})
    workflow = YAML(typ="safe").load(GITLAB)
    shard, verdict = workflow["shard"], workflow["verdict"]
    env = {key: Template(text).substitute(CI_PROJECT_DIR=library.path) for key, text in workflow["variables"].items()}
    env["CI_NODE_TOTAL"] = str(total := shard["parallel"])
    statuses = [shell(library.path, shard["script"], env | {"CI_NODE_INDEX": str(n + 1)}) for n in range(total)]
    assert statuses == [0, 3]
    assert list((library.path / shard["cache"]["paths"][0]).iterdir())
    folder = another_runner(library, shard["artifacts"]["paths"][0])
    assert shell(folder, verdict["script"], env) == 3
    cases = ElementTree.parse(folder / verdict["artifacts"]["reports"]["junit"]).iter("testcase")
    assert sorted(case.find("error") is None for case in cases) == [False, True]
    assert "<html" in (folder / verdict["artifacts"]["paths"][0]).read_text()
