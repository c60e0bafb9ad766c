import os
import socket
from importlib.metadata import version

import pytest

from orchestrator.errors import InputError, OrchError
from orchestrator.sandbox import docker
from orchestrator.sandbox.docker.borrowing import pins_for


def chosen(repo, **env):
    """The sandbox that `auto` takes, and all that orch said."""
    done = repo.orch("provision", "--sandbox", "auto", "--json", env=env)
    assert done.returncode == 0, done.stderr
    return done.json["sandbox"], " ".join(done.stderr.split())


def test_auto_takes_docker_when_an_engine_has_the_images(small, docker_engine):
    sandbox, said = chosen(small)
    assert sandbox == "docker"
    assert "auto chose docker" in said


def test_auto_takes_local_when_the_engine_never_answers(small):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        sandbox, said = chosen(small, DOCKER_HOST=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    assert sandbox == "local"
    assert "auto chose local: no Docker engine answers" in said


def test_auto_takes_local_when_an_image_is_missing(small, docker_engine):
    sandbox, said = chosen(small, ORCH_PYTHON_IMAGE="orch-absent:offline")
    assert sandbox == "local"
    assert "orch-absent:offline has not been built" in said


def test_auto_takes_local_for_a_package_that_only_orchs_python_has(small):
    small.write("library/extra.py", "import json, rich.text as text\nfrom library import tools\nimport nowhere\n")
    sandbox, said = chosen(small)
    assert sandbox == "local"
    assert "imports rich from orch's own Python" in said


def test_docker_when_asked_for_gets_such_a_package_at_the_same_version(repo, evaluate, docker_engine):
    repo.write("extra.py", "import pluggy")
    assert evaluate("__import__('pluggy').__version__") == version("pluggy")


def test_a_borrowed_package_brings_its_installed_extras_and_none_comes_from_a_folder():
    assert pins_for(["orchestrator"]) == []
    assert {f"{name}=={version(name)}" for name in ("psycopg", "psycopg-binary")} <= set(pins_for(["psycopg"]))


@pytest.mark.parametrize(
    ("runtime", "sandbox"), [({"image": "orch-python:offline"}, "local"), ({"interpreter": "python3"}, "docker")]
)
def test_a_runtime_that_the_sandbox_cannot_give_is_a_mistake(evaluate, runtime, sandbox):
    with pytest.raises(InputError, match=f"runtime.{next(iter(runtime))}"):
        evaluate("1", sandbox=sandbox, runtime=runtime)


def test_the_diagnosis_names_the_engine_or_the_fix(docker_engine, monkeypatch, tmp_path):
    assert f"{os.environ['ORCH_PYTHON_IMAGE']} is here" in docker.diagnose()
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(OrchError, match="Start Docker"):
        docker.diagnose()
