import os
import re
import signal
import subprocess
import sys

import pytest
from pg_support import binaries
from support import wait_until

from orchestrator.errors import OrchError

IMAGE = os.environ["ORCH_PYTHON_IMAGE"]
SERVER = """
    import json, os, pathlib, socket, time
    from http.server import BaseHTTPRequestHandler, HTTPServer

    visits = []

    def read(path):
        return pathlib.Path(path).read_text() if os.path.isfile(path) else None

    def greeting():
        with socket.create_connection(("db", 5432), 5) as db:
            db.sendall(bytes.fromhex("0000000804d2162f"))  # asks a Postgres server for TLS
            return db.recv(1).decode()

    class Look(BaseHTTPRequestHandler):
        def do_GET(self):
            seen = {}
            if self.path == "/look":
                visits.append(1)
                seen = {
                    "env": dict(os.environ), "visits": len(visits), "interfaces": [n for _, n in socket.if_nameindex()],
                    "files": {p: read(p) for p in ("/app/note", "/app/.env", "/data/note", "/data/ready", "/one.txt")},
                    "db": "DATABASE_URL" in os.environ and greeting(), "day": time.strftime("%F"),
                }
                for path in ("/app/note", "/data/note", "/one.txt"):
                    if os.path.isdir(os.path.dirname(path)):
                        pathlib.Path(path).write_text("written")
            body = json.dumps(seen).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    HTTPServer(("0.0.0.0", 8000), Look).serve_forever()
"""
API = {"image": IMAGE, "command": "python3 /app/server.py", "volumes": [".:/app"], "ports": ["8000:8000"]}


def prepare(repo, services, worlds=None, **top):
    repo.write("server.py", SERVER)
    repo.write("compose.yaml", {"services": services, **top})
    api = {"kind": "http_tool", "compose": "api", "health": "/", "uses": list(worlds or {})}
    repo.contract(worlds={**(worlds or {}), "api": api}, tools={"look": {"world": "api", "http": "GET /look"}})


def look(project):
    with project.lease() as world:
        call = world.call("look")
    assert call.status == "ok", call.detail
    return call.result


def complaint(repo):
    with pytest.raises(OrchError) as raised, repo.project() as project:
        look(project)
    return str(raised.value)


@pytest.mark.parametrize("sandbox", ["local", "docker"])
def test_a_service_gets_its_world_and_nothing_of_the_user_or_the_last_lease(repo, sandbox, monkeypatch):
    binaries()
    monkeypatch.setenv("FROM_SHELL", "secret")
    env = {"A": "${FROM_SHELL:-unset}", "B": "${FROM_DOTENV:-unset}", "C": "${REGION}", "D": "$$5", "MODE": "file"}
    api = {
        **API,
        "container_name": "fixed",
        "env_file": [".env", "missing.env"],
        "environment": {**env, "DATABASE_URL": "postgresql+psycopg://app:app@db:5432/app?sslmode=disable"},
        "volumes": [".:/app", "data:/data", "./one.txt:/one.txt"],
        "depends_on": {
            "db": {"condition": "service_started"},
            "setup": {"condition": "service_completed_successfully"},
        },
    }
    others = {
        "db": {"image": "orch-postgres:offline"},
        "setup": {"image": IMAGE, "command": ["sh", "-c", "printf yes > /data/ready"], "volumes": ["data:/data"]},
        "debugger": {"image": "orch-absent:offline", "profiles": ["debug"], "privileged": True},
        "unrelated": {"image": "orch-absent:offline"},
    }
    prepare(repo, {"api": api, **others}, {"main": {"kind": "postgres"}}, volumes={"data": {}})
    repo.contract(runtime={"env": {"REGION": "north", "MODE": "contract"}}, clock="2019-11-30T10:00:00Z")
    repo.write("compose.override.yaml", {"services": {"api": {"environment": {"E": "override"}}}})
    repo.write(".env", "FROM_DOTENV=secret\n")
    repo.write("one.txt", "one")

    with repo.project(sandbox=sandbox) as project:
        look(project)
        with project.lease() as outer:  # two at once, in spite of the fixed port and name
            outer.call("look")
            look(project)
            again = outer.call("look").result
        seen = look(project)

    assert seen["day"] == "2019-11-30"
    assert (again["visits"], again["files"]["/data/note"]) == (2, "written")
    assert (seen["visits"], seen["interfaces"], seen["db"]) == (1, ["lo"], "N")
    assert {path: text for path, text in seen["files"].items() if text} == {"/data/ready": "yes", "/one.txt": "one"}
    assert [seen["env"][name] for name in (*env, "E")] == ["unset", "unset", "north", "$5", "contract", "override"]
    assert "secret" not in str(seen)
    assert re.fullmatch(
        r"postgresql\+psycopg://\w+:\w+@127.0.0.1:\d+/\w+\?sslmode=disable", seen["env"]["DATABASE_URL"]
    )
    assert not (repo.path / "note").exists()
    assert (repo.path / "one.txt").read_text() == "one"


def test_each_thing_that_would_reach_the_host_is_refused_by_name(repo, tmp_path):
    dangers = {
        "privileged": True,
        "network_mode": "host",
        "pid": "host",
        "ipc": "host",
        "cap_add": ["SYS_ADMIN"],
        "devices": [f"{tmp_path}/device:/dev/thing"],
        "volumes": [f"{tmp_path}/docker.sock:/run/docker.sock", "../outside:/outside"],
    }
    prepare(repo, {"api": {**API, "depends_on": ["side"]}, "side": {"image": "orch-absent:offline", **dangers}})

    said = complaint(repo)

    assert "compose.yaml: the service side asks for" in said
    for name in (
        "privileged mode",
        "host networking",
        "pid",
        "ipc",
        "cap_add",
        "devices",
        "Docker socket",
        "../outside",
    ):
        assert name in said


@pytest.mark.parametrize(
    ("image", "worlds", "expected"),
    [
        ("orch-mongo:offline", {}, "the service db is a mongodb server, and no kind mongodb is installed"),
        ("orch-postgres:offline", {}, "Add `db: {kind: postgres}` to `worlds`"),
        (
            "orch-postgres:offline",
            {"db": {"kind": "sqlite"}},
            "uses the world db, and a container cannot reach a sqlite",
        ),
    ],
)
def test_an_engine_is_never_started_or_swapped_for_another(repo, image, worlds, expected):
    prepare(repo, {"api": {**API, "depends_on": ["db"]}, "db": {"image": image}}, worlds)

    assert expected in complaint(repo)


def test_an_engine_is_known_by_a_dockerfile_that_starts_with_a_byte_order_mark(repo):
    repo.write("db/Dockerfile", "FROM orch-postgres:offline\n".encode("utf-8-sig"))
    prepare(repo, {"api": {**API, "depends_on": ["db"]}, "db": {"build": "db"}})

    assert "Add `db: {kind: postgres}` to `worlds`" in complaint(repo)


def test_a_dependency_that_exits_before_it_is_healthy_is_named_with_its_log(repo):
    side = {"image": IMAGE, "command": "sh -c 'echo no licence; exit 3'", "healthcheck": {"test": "false"}}
    prepare(repo, {"api": {**API, "depends_on": {"side": {"condition": "service_healthy"}}}, "side": side})

    assert "side, which api depends on, exited with status 3. Its log ends:\nno licence" in complaint(repo)


def test_nothing_is_left_when_orch_is_killed(repo, docker_engine):
    side = {"image": IMAGE, "command": "sleep 600", "healthcheck": {"test": "true"}}
    api = {**API, "environment": {"MARK": str(repo.path)}, "depends_on": {"side": {"condition": "service_healthy"}}}
    prepare(repo, {"api": api, "side": side})
    script = (
        "import sys, orchestrator\n"
        "with orchestrator.Project(sys.argv[1]) as project, project.lease() as world:\n"
        "    print(world.call('look').status, flush=True); sys.stdin.read()"
    )

    def containers():
        return docker_engine.containers.list(all=True, filters={"label": "orch.sandbox"}, ignore_removed=True)

    with subprocess.Popen([sys.executable, "-c", script, repo.path], stdin=-1, stdout=-1, text=True) as process:
        assert process.stdout.readline() == "ok\n"
        (api,) = [one for one in containers() if f"MARK={repo.path}" in one.attrs["Config"]["Env"]]
        network = api.attrs["HostConfig"]["NetworkMode"]
        made = {one.id for one in containers() if one.attrs["HostConfig"]["NetworkMode"] == network}
        made |= {docker_engine.containers.get(network.partition(":")[2]).id, api.attrs["Mounts"][0]["Name"]}
        process.send_signal(signal.SIGKILL)

    assert len(made) == 4
    assert wait_until(lambda: not made & {one.id for one in (*containers(), *docker_engine.volumes.list())})


def test_an_image_is_built_again_only_when_its_context_changes(repo, docker_engine):
    build = {"context": "../app", "args": {"BASE": "${BASE}"}}
    prepare(repo, {})
    repo.write("deploy/stack.yml", {"services": {"api": {"build": build, "command": API["command"], "expose": [8000]}}})
    repo.write("app/server.py", SERVER)
    repo.write("app/note", str(repo.path))
    repo.write("app/Dockerfile", "ARG BASE\nFROM ${BASE}\nCOPY . /app\n")
    api = {"kind": "http_tool", "compose": {"service": "api", "file": "deploy/stack.yml"}, "health": "/"}
    repo.contract(worlds={"api": api}, runtime={"env": {"BASE": IMAGE, "MARK": str(repo.path)}})
    images = []

    def note():
        with repo.project() as project, project.lease() as world:
            seen = world.call("look").result
            running = docker_engine.containers.list(filters={"label": "orch.sandbox"}, ignore_removed=True)
            (ours,) = [one for one in running if f"MARK={repo.path}" in one.attrs["Config"]["Env"]]
            images.append(ours.attrs["Config"]["Image"])
        return seen["files"]["/app/note"]

    try:
        assert note() == str(repo.path)
        repo.write("README.md", "outside the context")
        note()
        repo.write("app/note", f"{repo.path} edited")
        assert note() == f"{repo.path} edited"
        assert images[0] == images[1] != images[2]
    finally:
        for image in set(images):
            docker_engine.images.remove(image)
