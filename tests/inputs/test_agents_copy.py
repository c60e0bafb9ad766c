"""What git ignores, and orch's own reports, are not in the agent's copy."""

import io
import random
import shutil
import subprocess
from contextlib import closing

import pytest
from support import require

from orchestrator.project.pipeline import Plan, execute
from orchestrator.registry import installed
from orchestrator.report.group import ReporterGroup
from orchestrator.report.terminal import Terminal
from orchestrator.sandbox.own_reports import remember_reports
from orchestrator.sandbox.repo_archive import RepoArchive

PATTERNS = [
    *("*.json", "a", "b/", "/a", "a/b", "a/*", "a/**", "**/b", "a/**/x.json", "*", "*/", "?.txt", "[ab]", "[^a]"),
    *("x.json  ", "# a", "\\#c", "/*.txt", "b/*/y.txt", "**/a/", "a/**/", "sp ace"),
]


@pytest.fixture
def git(tmp_path, monkeypatch):
    require(shutil.which("git"), "git")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return lambda folder, *args: subprocess.check_output(["git", *args], cwd=folder, text=True)


def copied(folder, exclude=()):
    with closing(RepoArchive(folder, (), exclude)) as archive:
        return {name for name in archive.names if (folder / name).is_file() and not name.endswith(".gitignore")}


def test_the_copy_has_the_files_that_git_itself_lists(repo, git):
    folders = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "b/a/b/"]
    for folder in folders:
        for name in ("x.json", "y.txt", "#c", "sp ace"):
            repo.write(folder + name, "")
    git(repo.path, "init", "-q")
    git(repo.path, "add", "b/a/x.json")
    draw = random.Random(1)
    for _ in range(40):
        written = {}
        for file in (".gitignore", "a/.gitignore", "b/.gitignore", "b/a/.gitignore", ".git/info/exclude"):
            written[file] = [draw.choice(["", "", "!"]) + draw.choice(PATTERNS) for _ in range(draw.randrange(4))]
            repo.write(file, draw.choice(["\n", "\r\n"]).join(written[file]).encode())
        for folder in (repo.path, repo.path / "b"):
            listed = git(folder, "ls-files", "--cached", "--others", "--exclude-standard").splitlines()
            assert copied(folder) == {name for name in listed if not name.endswith(".gitignore")}, written


def test_global_excludes_and_a_submodules_own_rules_hold(repo, git, tmp_path):
    for name in ("app.py", "mine.key", "notes.md", "vendor/kept.md", "vendor/built.so", "vendor/mine.key"):
        repo.write(name, "")
    repo.write(".gitignore", "*.md")
    repo.write("vendor/.gitignore", "*.so")
    repo.write("../config/git/ignore", "*.key")
    for folder in (repo.path, repo.path / "vendor"):
        git(folder, "init", "-q")
    assert copied(repo.path) == {"app.py", "vendor/kept.md"}

    repo.write("../elsewhere", "app.py")
    git(repo.path, "config", "core.excludesFile", str(tmp_path / "elsewhere"))
    assert "app.py" not in copied(repo.path)


def test_a_gitignore_holds_without_git_and_a_checkout_that_ignores_the_whole_repo_does_not(repo, git, monkeypatch):
    for name in ("app.py", "token.json"):
        repo.write(name, "")
    repo.write(".gitignore", "token.json")
    assert copied(repo.path) == {"app.py"}
    git(repo.path.parent, "init", "-q")
    repo.write("../.gitignore", "*")
    assert copied(repo.path) == {"app.py"}
    git(repo.path, "init", "-q")
    monkeypatch.setenv("PATH", "")
    assert copied(repo.path) == {"app.py"}


def test_exclude_brings_back_an_ignored_file_even_from_an_ignored_folder(repo):
    for name in ("data/deep/seed.db", "data/other.db", "built/a.py", "local.json", "logs/a", ".env"):
        repo.write(name, "")
    repo.write(".gitignore", "data/\nbuilt\n*.json\nlogs\n.env")
    wanted = ["!data/deep/seed.db", "!built", "!local.json", "!.env"]
    assert copied(repo.path, wanted) == {"data/deep/seed.db", "built/a.py", "local.json"}


@pytest.mark.usefixtures("canaries_only")
def test_a_failure_for_want_of_an_ignored_file_says_so_and_is_not_the_agents(library, monkeypatch):
    library.write(".gitignore", "prompts/\nlocal_settings.py")
    library.write("prompts/desk.txt", "")
    library.write("local_settings.py", "")
    source = """
        def reads(message): return open("prompts/desk.txt").read()
        def imports(message): import local_settings
        def crashes(message): return open("nowhere.txt").read()
    """
    library.agents(source, "reads", "imports", "crashes")
    trials = {trial.agent: trial for trial in library.do("run", agents=["reads", "imports", "crashes"]).trials}
    assert (trials["reads"].verdict, trials["imports"].verdict, trials["crashes"].verdict) == (
        "error",
        "error",
        "failed",
    )
    assert '["!prompts"]' in trials["reads"].reason and '["!local_settings.py"]' in trials["imports"].reason

    library.edit("library/tools.py", "from library", "import local_settings\nfrom library")
    monkeypatch.undo()  # all suites, as it takes a happy probe to import the tools
    shown = io.StringIO()
    execute(Plan("run", library.path), ReporterGroup([Terminal(shown)]))
    assert "lacks local_settings.py, which git ignores" in shown.getvalue()


@pytest.mark.usefixtures("canaries_only")
def test_reports_of_earlier_runs_are_left_out_wherever_they_lie(library):
    before = copied(library.path)
    report = library.do("run")
    for name, reporter in installed().reporters.items():
        if name != "annotations":
            with (library.path / f"kept-{name}").open("w") as stream:
                group = ReporterGroup([reporter(stream)])
                group.gated(report)
                group.finish(report)
    shutil.copytree(library.path / ".orch/runs", library.path / "artifacts")
    remember_reports(library.path, [library.write("a-plugins.csv", "expected,5000")])
    assert copied(library.path) == before

    library.write("a-plugins.csv", "the user's own now")
    library.write("README.md", (library.path / "kept-terminal").read_text())
    assert copied(library.path) - before == {"a-plugins.csv", "README.md"}
