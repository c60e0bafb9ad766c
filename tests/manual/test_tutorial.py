"""The tutorial is followed to the letter on examples/tutorial: its commands, its edits, its files and its output."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack

from manual_support import blocks, fences, file_of, shows
from provider_support import KEY, calls, files_with, providing, says
from ruamel.yaml import YAML
from support import ORCH, ROOT, Repo, require

TUTORIAL = "docs/tutorial.md"
WORKFLOW = blocks(TUTORIAL, "yaml")[-1]


def model(body):
    """Not the solution's calls, nor its words."""
    done = body["messages"][-1]["role"] == "tool"
    return says("Booked, Omar.") if done else calls("book_class", {"class_id": 1, "name": "Omar"})


def run(folder, line, **env):
    """Only orch is on the PATH, as on a runner without bubblewrap, unless the caller gives one."""
    env = {**os.environ, "PATH": str(ORCH.parent), **env}
    done = subprocess.run(["/bin/sh", "-c", line], cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    expected = int(match[1]) if (match := re.search(r"# exits (\d+)", line)) else 0
    assert done.returncode == expected, line + done.stdout + done.stderr
    return done.stdout


def patch(repo, diff):
    header, *lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    repo.edit(header.split()[1], old, new)


def test_the_tutorial_leads_from_a_bare_repo_to_a_green_job(tmp_path, monkeypatch):
    school = Repo(shutil.copytree(ROOT / "examples/tutorial", tmp_path / "school"))
    monkeypatch.delenv("CI")
    _install, copy, *steps = fences(TUTORIAL)
    assert "cp -r examples/tutorial " in copy[1] and not (school.path / "orch.yaml").exists()
    output = ""
    for language, text in steps:
        if language == "sh":
            with ExitStack() as stack:
                if "--model record" in text:  # the key and the provider are there for this command alone
                    stack.enter_context(providing(stack.enter_context(monkeypatch.context()), **{"gpt-5-mini": model}))
                output = run(school.path, text, PATH=f"{ORCH.parent}{os.pathsep}{os.environ['PATH']}")
        elif language == "text":
            assert shows(output, text), output
        elif language == "diff":
            patch(school, text)
        elif file_of(text) == "orch.yaml":
            written = school.read("orch.yaml")
            assert written == {**YAML(typ="safe").load(text), "clock": written["clock"]}
        else:
            school.write(file_of(text), text)
    assert files_with(school.path / "orch-recordings", "Booked, Omar.") and not files_with(school.path, KEY)

    runner = shutil.copytree(school.path, tmp_path / "runner", ignore=shutil.ignore_patterns(".orch"))
    job = school.read(".github/workflows/orch.yml")["jobs"]["orch"]["steps"][-1]["run"]
    output = run(runner, job, CI="true", GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(tmp_path / "summary.md"))
    assert "local (landlock)" in output and "3 of 3 passed" in (tmp_path / "summary.md").read_text()


def test_actionlint_accepts_the_tutorials_workflow():
    actionlint = shutil.which("actionlint") or shutil.which("actionlint", path=ROOT / ".venv/actionlint/bin")
    require(actionlint, "actionlint")
    done = subprocess.run([actionlint, "-"], input=WORKFLOW, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
