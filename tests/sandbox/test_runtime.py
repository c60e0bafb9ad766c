import os
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from support import require
from uv import find_uv_bin

from orchestrator.sandbox.dependencies import Dependencies
from orchestrator.sandbox.repo_archive import RepoArchive

# Read before a fixture empties the PATH. pyenv's shims hide the versions that are not selected.
PYENV = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
ENV = {**os.environ, "PATH": os.pathsep.join([*map(str, PYENV.glob("versions/3*/bin")), os.environ["PATH"]])}


def files_of(repo):
    return {path: path.read_bytes() for path in repo.path.rglob("*") if path.is_file() and ".orch" not in path.parts}


def test_root_variables_and_exclusions_are_as_the_contract_says(library, inside, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "the-real-key")
    library.write("backend/big.bin", "x")
    (library.path / "anything.py").rename(library.path / "backend/anything.py")
    library.write("settings", "FROM_FILE=file\nBOTH=file\nLIBRARY_DB=file")
    env = {"BOTH": "env", "LIBRARY_DB": "env"}
    library.contract(
        runtime={"root": "backend", "env": env, "env_file": "settings", "pass_env": "MODEL_KEY", "exclude": ["*.bin"]}
    )
    with library.project() as project, project.lease() as world:
        assert inside(world, "answer = os.listdir()").result == ["anything.py"]
        seen = inside(world, "answer = dict(os.environ)").result
    assert [seen[name] for name in ("FROM_FILE", "BOTH", "MODEL_KEY")] == ["file", "env", "orch-placeholder"]
    assert seen["LIBRARY_DB"].startswith("/")


def test_a_passed_variable_is_real_in_a_trial(library, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "the-real-key")
    library.agents("import os\ndef tell(message): return os.environ['MODEL_KEY'].upper()", "tell")
    library.contract(runtime={"pass_env": ["MODEL_KEY"]})
    assert library.do("run").trials[0].reply == "THE-REAL-KEY"


@pytest.mark.parametrize(
    ("isolation", "version"), [("bubblewrap", "3.9"), ("landlock", "3.13")], indirect=["isolation"]
)
def test_an_agent_runs_in_a_venv_inside_its_repo(library, isolation, version):
    found = subprocess.run([find_uv_bin(), "python", "find", version], capture_output=True, text=True, env=ENV, cwd="/")
    require(found.returncode == 0, f"Python {version}")
    subprocess.run([found.stdout.strip(), "-m", "venv", "--without-pip", library.path / ".venv"], check=True)
    library.write(f".venv/lib/python{version}/site-packages/only_here.py", "")
    library.edit("library/tools.py", "from library", "import only_here\nfrom library")
    agents = {"entry": "library.agent:run", "command": {"command": "python -c 'from library.agent import *; run(0)'"}}
    library.contract(runtime={"interpreter": ".venv/bin/python"}, agents=agents)
    report = library.do("run", agents=list(agents))
    assert report.isolation == isolation
    assert [(trial.verdict, len(trial.calls)) for trial in report.trials] == [("passed", 2)] * 2, report.error


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """The one package that can be installed, `tiny`, and a cache of orch's that starts empty."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    with zipfile.ZipFile(folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "NAME = 'tiny'")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = ['{folder}']\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("ORCH_CACHE_DIR", str(tmp_path / "cache"))
    return folder


def test_requirements_are_installed_once(library, inside, wheels):
    library.write("requirements.txt", "tiny")
    library.contract(runtime={"install": "requirements.txt"})
    for _ in range(2):
        with library.project() as project, project.lease() as world:
            assert inside(world, "import tiny; answer = tiny.NAME").result == "tiny"
            assert inside(world, "import pluggy").status == "crashed"
        (wheels / "tiny-1-py3-none-any.whl").unlink(missing_ok=True)


@pytest.mark.parametrize("file", ["pyproject.toml", "uv.lock"])
def test_a_project_gets_its_dependencies_and_is_imported_from_the_copy(library, inside, wheels, file):
    library.write("pyproject.toml", "[project]\nname = 'own'\nversion = '1'\ndependencies = ['tiny']")
    library.write("src/own/__init__.py", "import tiny")
    if file == "uv.lock":
        subprocess.run([find_uv_bin(), "lock", "--quiet", "--python", sys.executable], cwd=library.path, check=True)
    library.contract(runtime={"install": file})
    before = files_of(library)
    with library.project() as project, project.lease() as world:
        call = inside(world, "import own; answer = os.path.relpath(own.__file__)")
    assert call.result == "src/own/__init__.py", call.detail
    assert files_of(library) == before


@pytest.mark.parametrize("line", ["libs/own", "own @ ./libs/own", "own-1-py3-none-any.whl"])
def test_a_package_in_the_repo_is_installed_again_when_it_changes(repo, line):
    def fingerprint():
        with closing(RepoArchive(repo.path, [], [])) as repo_archive:
            return Dependencies(repo_archive, "requirements.txt", None).fingerprint()

    repo.write("requirements.txt", line)
    before = fingerprint()
    repo.write("libs/own/own.py", "")
    assert fingerprint() != before


@pytest.mark.parametrize(
    ("runtime", "cause"),
    [
        ({"exclude": ["logs\\"]}, "runtime.exclude: "),
        ({"root": "library", "exclude": ["library"]}, "runtime.root"),
        ({"install": "pyproject.toml"}, "project.scripts"),
    ],
)
def test_a_runtime_that_cannot_work_is_named(library, runtime, cause):
    library.write("pyproject.toml", "[project]\nscripts = ['own']")
    library.contract(runtime=runtime)
    report = library.do("provision")
    assert report.exit_status == 2 and cause in report.error, report.error


def test_a_requirement_that_cannot_be_had_is_named(library, wheels):
    library.write("requirements.txt", "tiny==2")
    library.contract(runtime={"install": "requirements.txt"})
    report = library.do("provision")
    assert report.exit_status == 3
    assert "requirements.txt did not install" in report.error
    assert "tiny==2" in report.error
