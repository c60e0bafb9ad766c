import os
import shutil
import subprocess
import sys

import pytest
from pg_support import binaries
from support import ROOT, Repo
from uv import find_uv_bin

from orchestrator.sandbox.disk import fingerprint

EXAMPLE = ROOT / "examples" / "tickets"


@pytest.fixture
def base_image(docker_engine, tmp_path):
    """It has the service's packages already, so the example's own `pip install` needs no index."""
    python, requirements = (
        docker_engine.images.get(os.environ["ORCH_PYTHON_IMAGE"]),
        EXAMPLE / "service/requirements.txt",
    )
    tag = f"orch-test-tickets:{fingerprint(python.id, requirements.read_text())}"
    if not docker_engine.images.list(tag):
        ask = ["python3", "-c", "import platform; print(platform.python_version(), platform.machine())"]
        version, machine = docker_engine.containers.run(python.id, ask, remove=True, network="none").decode().split()
        folder = tmp_path / "base"
        install = [find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", folder / "packages"]
        wheels = ["--python-version", version, "--python-platform", f"{machine}-manylinux_2_28", "--link-mode=copy"]
        subprocess.run([*install, *wheels, "pip", "-r", requirements], check=True)
        (folder / "Dockerfile").write_text(
            f"FROM {python.id}\nCOPY packages /packages\n"
            "RUN python3 -m compileall -q -x /pip/ /packages && chmod -R a+rX /packages\n"
            "ENV PYTHONPATH=/packages PIP_NO_INDEX=1 PIP_BREAK_SYSTEM_PACKAGES=1\n"
        )
        docker_engine.images.build(path=str(folder), tag=tag, rm=True, forcerm=True, network_mode="none")
    return tag


def test_the_hasty_tickets_agent_says_the_same_and_closes_the_wrong_ticket(base_image, tmp_path):
    binaries()
    repo = Repo(shutil.copytree(EXAMPLE, tmp_path / "tickets", ignore=shutil.ignore_patterns(".orch")))
    repo.contract(runtime={"env": {"PYTHON_IMAGE": base_image}})

    report = repo.do("run", agents=["careful", "hasty"])

    assert {trial.agent: trial.verdict for trial in report.trials} == {"careful": "passed", "hasty": "failed"}, report
    assert [one.snapshot for one in report.scenarios] == ["held"]
    assert report.trials[0].replies == report.trials[1].replies
