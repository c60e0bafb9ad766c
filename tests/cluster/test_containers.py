"""compose/cluster.yaml, with workers that cannot see the repo under test.

The image takes a minute to build, so the containers get this checkout's environment as a read-only mount. To test
the image itself, run images/build-worker and set ORCH_WORKER_IMAGE.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import uuid

import pytest
from support import ROOT, Repo, require, wait_until


def mounted(client, folder):
    image, minor = os.environ["ORCH_PYTHON_IMAGE"], "{}.{}".format(*sys.version_info)
    ask = ["python3", "-c", "import sys; print('%d.%d' % sys.version_info[:2], sys.executable)"]
    theirs, python = client.containers.run(image, ask, remove=True, network_mode="none").decode().split()
    require(theirs == minor, f"Python {minor} in {image}, or ORCH_WORKER_IMAGE")
    files, site = Repo(folder), f"lib/python{minor}/site-packages"
    files.write("environment/pyvenv.cfg", f"home = {os.path.dirname(python)}\n")
    for name in ("bin", site):
        (folder / "environment" / name).mkdir(parents=True)
    (folder / "environment/bin/python").symlink_to(python)
    mounts = {folder / "environment": "/opt/orch", sysconfig.get_path("purelib"): f"/opt/orch/{site}", ROOT: ROOT}
    service = {
        "image": image,
        "volumes": [f"{source}:{target}:ro" for source, target in mounts.items()],
        "environment": {"PATH": "/opt/orch/bin:/usr/bin:/bin", "HOME": "/tmp"},
    }
    return files.write("mounted.yaml", json.dumps({"services": {"scheduler": service, "worker": service}}))


@pytest.fixture
def services(docker_engine, tmp_path):
    """A function from a service's name to its containers."""
    plugin = subprocess.run(["docker", "compose", "version"], capture_output=True, check=False).returncode == 0
    program, project = ["docker", "compose"] if plugin else ["docker-compose"], f"orchtest{uuid.uuid4().hex[:12]}"
    require(shutil.which(program[0]), "Compose")
    command = [*program, "--project-name", project, "--file", ROOT / "compose/cluster.yaml"]
    if image := os.environ.get("ORCH_WORKER_IMAGE"):
        docker_engine.images.get(image)  # Compose would pull one that is missing
    else:
        command += ["--file", mounted(docker_engine, tmp_path / "compose")]
    env = {**os.environ, "ORCH_SCHEDULER_PORT": "0"}
    try:
        subprocess.run([*command, "up", "--detach"], env=env, timeout=180, check=True)
        yield lambda name: docker_engine.containers.list(
            filters={"label": [f"com.docker.compose.project={project}", f"com.docker.compose.service={name}"]}
        )
    finally:
        subprocess.run([*command, "down", "--volumes", "--timeout", "0"], env=env, timeout=180, check=True)


def test_a_run_on_two_containers_outlives_one_of_them(services, library, tmp_path):
    (scheduler,), (victim, survivor) = services("scheduler"), services("worker")
    (port,) = scheduler.ports["8786/tcp"]
    assert port["HostIp"] == "127.0.0.1"
    assert wait_until(lambda: all(b"Registered to" in one.logs() for one in (victim, survivor)), 90), victim.logs()
    library.edit("library/agent.py", "    return", "    import time; time.sleep(0.3)\n    return")
    command = ("run", "--scheduler", f"tcp://127.0.0.1:{port['HostPort']}", "--trials", 24, "--json")
    with (tmp_path / "said").open("w+") as said, library.start(*command, stderr=said) as process:
        try:
            text = (tmp_path / "said").read_text
            assert wait_until(lambda: text().count("is ready") == 2 or process.poll() is not None, 120), text()
            victim.kill()
            report = json.loads(process.communicate(timeout=120)[0])
        finally:
            process.kill()
    assert [(one["number"], one["verdict"]) for one in report["trials"]] == [(n + 1, "passed") for n in range(24)], (
        text()
    )
    assert "was lost: it left the cluster. It had" in text()
    assert "landlock" in report["isolation"].lower(), text()
    assert survivor.exec_run(["find", "/tmp", "-maxdepth", "1", "-name", "orch-*"]).output == b""
