import os
import zipfile
from contextlib import closing

import pytest

from orchestrator.errors import BuildError, InputError, OrchError
from orchestrator.sandbox.docker.building import _starts_from
from orchestrator.sandbox.docker.services import Services
from orchestrator.sandbox.janitor import Janitor

pytestmark = pytest.mark.usefixtures("docker_engine")
FROM = f"FROM {os.environ['ORCH_PYTHON_IMAGE']}\n"


def add_wheel(repo, tag):
    """A package that needs no index, with a console script."""
    name = f"tide-1.0-{tag}.whl"
    with zipfile.ZipFile(repo.path / name, "w") as wheel:
        wheel.writestr("tide.py", "def main():\n    print('high water')\n")
        wheel.writestr("tide-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tide\nVersion: 1.0\n")
        wheel.writestr("tide-1.0.dist-info/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        wheel.writestr("tide-1.0.dist-info/entry_points.txt", "[console_scripts]\ntide = tide:main\n")
        wheel.writestr("tide-1.0.dist-info/RECORD", "")
    repo.write("requirements.txt", "--no-index\n--find-links .\ntide\n")
    return repo.path / name


def test_installed_packages_and_their_scripts_run_and_the_image_is_reused(repo, evaluate, monkeypatch):
    add_wheel(repo, "py3-none-any")
    runtime = {"install": "requirements.txt"}
    assert evaluate("subprocess.check_output('tide', text=True)", runtime=runtime) == "high water\n"
    monkeypatch.delattr("orchestrator.sandbox.docker.packages.lay_out")  # so that no second build could work
    assert evaluate("subprocess.check_output('tide', text=True)", runtime=runtime) == "high water\n"


def test_a_package_for_another_platform_does_not_install(repo, evaluate):
    add_wheel(repo, "py3-none-macosx_11_0_arm64")
    repo.write("requirements.txt", "--no-index\n--find-links .\ntide==1.0\n")
    with pytest.raises(BuildError, match=r"requirements\.txt"):
        evaluate("1", runtime={"install": "requirements.txt"})


def test_an_image_with_another_python_than_the_one_asked_for_is_refused(repo, evaluate):
    repo.write("requirements.txt", "")
    with pytest.raises(OrchError, match=r"runtime\.python is 3\.99"):
        evaluate("1", runtime={"install": "requirements.txt", "python": "3.99"})


def test_a_dockerfile_keeps_its_variables_sees_no_secret_and_yields_to_the_fresh_copy(repo, evaluate, marked):
    repo.write(".env", "KEY=real")
    repo.write("lib/harbour.py", "")
    repo.write(
        "Dockerfile",
        f"{FROM}WORKDIR /app\nCOPY . .\n"
        'ENV PYTHONPATH=/app/lib PORT=Leith PATH=/app/bin:$PATH\nENTRYPOINT ["false"]\n'
        f"LABEL {marked}=1\n",
    )
    file, env, copied = evaluate(
        "(__import__('harbour').__file__, dict(os.environ), os.listdir('/app'))", runtime={"dockerfile": "Dockerfile"}
    )
    assert file == "/orch/repo/lib/harbour.py"
    assert env["PORT"] == "Leith"
    assert "/app/bin" in env["PATH"].split(":")
    assert sorted(copied) == ["Dockerfile", "lib", "looking.py"]


def test_a_dockerfile_that_fails_is_shown_with_its_output(repo, evaluate):
    repo.write("Dockerfile", f"{FROM}RUN echo aground | tr a-z A-Z && false\n".encode("utf-16"))
    with pytest.raises(BuildError, match="AGROUND"):
        evaluate("1", runtime={"dockerfile": "Dockerfile"})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_services_dockerfile_and_ignore_file_are_read_as_they_were_saved(repo, encoding):
    dockerfile = repo.write("Dockerfile", 'FROM scratch\r\nCOPY ["déjà vu", "/"]\r\n'.encode(encoding))
    repo.write(".dockerignore", "déjà vu\r\n".encode(encoding))
    repo.write("déjà vu", "")
    with closing(Janitor()) as janitor, pytest.raises(BuildError, match=r"COPY failed: .*déjà vu"):
        Services(None, janitor, print).build(repo.path, dockerfile, {}, None, "the service")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("other", b"", "Dockerfile: cannot be read"),
        ("Dockerfile", b"FROM scratch\n\0\xff", "Dockerfile: not a text file"),
        (".dockerignore", b"logs\n\0\xff", r"^\.dockerignore: not a text file"),
    ],
)
def test_a_dockerfile_that_cannot_be_read_is_named(repo, evaluate, name, content, cause):
    if name == ".dockerignore":
        repo.write("Dockerfile", FROM)
    repo.write(name, content)
    with pytest.raises(InputError, match=cause):
        evaluate("1", runtime={"dockerfile": "Dockerfile"})


def test_stages_and_variables_in_a_dockerfile_are_not_taken_for_images():
    assert _starts_from("FROM a:1 AS b\nFROM b\nfrom ${C}\nFROM scratch\nFROM d/e@sha256:0\n") == [
        "a:1",
        "d/e@sha256:0",
    ]


def test_an_image_without_python_says_so(repo, evaluate, marked):
    repo.write("Dockerfile", f"{FROM}LABEL {marked}=1\nENV PATH=/nowhere\n")
    with pytest.raises(BuildError, match="has no Python"):
        evaluate("1", runtime={"dockerfile": "Dockerfile"})
