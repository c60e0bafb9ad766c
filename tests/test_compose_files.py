import os
import shutil
import subprocess
import uuid

import pytest
from pg_support import inventory, on_postgres
from support import ROOT, require, wait_until

IMAGE = "orch-postgres:offline"


def succeeds(*argv):
    return bool(shutil.which(argv[0])) and subprocess.run(argv, capture_output=True, check=False).returncode == 0


def output(*argv, env=None):
    done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def compose():
    require(succeeds("docker", "image", "inspect", IMAGE), f"Docker with the image {IMAGE}")
    program = ["docker", "compose"] if succeeds("docker", "compose", "version") else ["docker-compose"]
    require(shutil.which(program[0]), "Compose")
    project = ["--project-name", f"orchtest{uuid.uuid4().hex[:12]}", "--file", ROOT / "compose/postgres.yaml"]
    env = {**os.environ, "ORCH_POSTGRES_IMAGE": IMAGE, "ORCH_POSTGRES_PORT": "0", "ORCH_POSTGRES_PASSWORD": "orch"}
    yield lambda *args: output(*program, *project, *args, env=env)
    output(*program, *project, "down", "--volumes", "--timeout", "1", env=env)


def test_the_shared_server_serves_a_run_on_loopback_and_is_left_as_it_was(compose, library):
    compose("up", "--detach")
    health = ("docker", "inspect", "--format", "{{.State.Health.Status}}", compose("ps", "--quiet"))
    assert wait_until(lambda: output(*health) == "healthy", 60), compose("logs")
    address = compose("port", "postgres", "5432")
    assert address.startswith("127.0.0.1:")
    url = f"postgresql://orch:orch@{address}/postgres"
    before = inventory(url)
    result = on_postgres(library).orch("run", "--json", env={"ORCH_POSTGRES_URL": url})
    assert [trial["verdict"] for trial in result.json["trials"]] == ["passed"], result.stderr
    day = library.orch("query", "SELECT CURRENT_DATE", "--clock", "2019-11-30", env={"ORCH_POSTGRES_URL": url})
    assert "2019-11-30" in day.stdout, day.stderr
    assert inventory(url) == before
