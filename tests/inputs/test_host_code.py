"""A repo's build code does not run on the host unless the user names it."""

import zipfile

import pytest

from orchestrator.discover import discover
from orchestrator.formats.input_files import InputFiles
from orchestrator.registry import installed
from orchestrator.sandbox.requirements import Requirements, host_code_of

DYNAMIC = "[project]\nname = 'own'\ndynamic = ['version', 'dependencies']\n"
STATIC = "[project]\nname = 'own'\nversion = '1'\ndependencies = ['tiny']\n"
POETRY = """
    [tool.poetry.dependencies]
    python = "^3.9"
    a = "^0.2.3"
    b = {version = "~1.4", extras = ["x"], python = "<3.11"}
    c = "*"
    d = ">=1, <3"
    e = "1.2"
    f = {version = "^1", optional = true}
"""
READ = [
    ({"setup.py": "NEEDS = ['a>=1']\nsetup(install_requires=NEEDS + ['b'], version=find())"}, ["a>=1", "b"]),
    ({"setup.py": "setup(install_requires=open('reqs.txt').readlines())", "reqs.txt": "a"}, ["-r reqs.txt", "a"]),
    ({"setup.py": "setup()", "setup.cfg": "[options]\ninstall_requires =\n  a\n  b<2"}, ["a", "b<2"]),
    (
        {"pyproject.toml": DYNAMIC + "[tool.setuptools.dynamic]\ndependencies = {file = ['r.in']}", "r.in": "a"},
        ["-r r.in", "a"],
    ),
    (
        {"pyproject.toml": POETRY},
        ["a>=0.2.3,<0.3", "b[x]>=1.4,<1.5 ; python_version < '3.11'", "c", "d>=1,<3", "e==1.2"],
    ),
    (
        {"requirements.txt": "-e .[x]\nb", "pyproject.toml": STATIC + "optional-dependencies = {x = ['a']}"},
        ["tiny", "a", "b"],
    ),
    (
        {"requirements.txt": "a==1 \\\n --hash=sha256:00\n-i https://index.test/simple\nb @ https://b.test/b.whl"},
        ["a==1   --hash=sha256:00", "-i https://index.test/simple", "b @ https://b.test/b.whl"],
    ),
]
BUILT = [
    {"setup.py": "setup(install_requires=needs())"},
    {"setup.py": "NEEDS = ['a']\nNEEDS.append('b')\nsetup(install_requires=NEEDS)"},
    {"setup.py": "setup(**keys)"},
    {"pyproject.toml": DYNAMIC},
    {"pyproject.toml": STATIC + "[tool.uv.sources]\ntiny = {path = 'libs/tiny'}"},
    {"pyproject.toml": STATIC + "[tool.uv.sources]\ntiny = {workspace = true}"},
    {"pyproject.toml": STATIC.replace("tiny", "tiny @ file:///${PROJECT_ROOT}/tiny")},
    {"pyproject.toml": STATIC, "uv.lock": "[[package]]\nname = 'tiny'\nsource = {directory = 'libs/tiny'}"},
    {"requirements.txt": "-r more/base.txt", "more/base.txt": "-e ./libs/tiny"},
    {"requirements.txt": "libs/tiny"},
    {"requirements.txt": "tiny-1.tar.gz"},
    {"requirements.txt": "--find-links vendor\ntiny"},
    {"requirements.txt": "tiny", "uv.toml": "find-links = ['vendor']"},
    {"requirements.txt": "-e .", "setup.py": "setup(install_requires=needs())"},
]


def written(repo, files):
    for name, text in files.items():
        repo.write(name, text)
    return next(iter(files))


@pytest.mark.parametrize(("files", "lines"), READ)
def test_requirements_are_read_without_a_build(repo, files, lines):
    found = Requirements.of(repo.path, written(repo, files), InputFiles())
    assert (found.host_code, "".join(found.rewritten.values()).splitlines()) == ("", lines)


@pytest.mark.parametrize("files", BUILT)
def test_a_file_whose_install_runs_the_repos_code_is_known_for_it(repo, files):
    assert host_code_of(repo.path, written(repo, files))


def test_discovery_asks_before_it_names_such_a_file(repo):
    repo.write("tools.py", "from langchain_core.tools import tool\n@tool\ndef ping():\n    'Pong.'")
    repo.write("requirements.txt", "./libs/tiny")
    draft = discover(repo.path, installed())
    assert not draft.get("runtime", "install")
    assert any(
        "outside the sandbox" in asked.question and "install: requirements.txt" in asked.fill
        for asked in draft.questions
    )


@pytest.mark.parametrize("install", ["setup.py", "requirements.txt", "pyproject.toml"])
def test_a_project_is_installed_and_none_of_its_build_code_runs(repo, tmp_path, monkeypatch, install):
    with zipfile.ZipFile(tmp_path / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    monkeypatch.setenv("UV_CONFIG_FILE", str(repo.write("../uv.toml", f"no-index = true\nfind-links = ['{tmp_path}']")))
    monkeypatch.setenv("ORCH_CACHE_DIR", str(tmp_path / "cache"))
    leaves_a_mark = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    repo.write("backend.py", leaves_a_mark)
    repo.write("setup.py", leaves_a_mark + "setup(name='own', version='3', install_requires=['tiny'])")
    repo.write("requirements.txt", "-e .")
    document = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    if install == "pyproject.toml":
        document += STATIC.replace("version = '1'", "dynamic = ['version']")
    repo.write("pyproject.toml", document)
    package = "own" if install == "requirements.txt" else "tiny"
    repo.write(
        "tools.py", f"import tiny, importlib.metadata as found\ndef version(): return found.version({package!r})"
    )
    repo.contract(runtime={"install": install}, tools={"version": "tools:version"})
    with repo.project() as project, project.lease() as world:
        assert world.call("version").result == {"own": "3", "tiny": "1"}[package]
    assert not (tmp_path / "ran").exists()
