import gzip
import io
import os
import tarfile
from contextlib import closing

import pytest
from support import wait_until

from orchestrator.errors import WorldUnavailable
from orchestrator.sandbox.containers import server_container
from orchestrator.sandbox.janitor import Janitor

POSTGRES = os.environ["ORCH_POSTGRES_IMAGE"]


@pytest.fixture
def janitor(docker_engine):
    with closing(Janitor()) as janitor:
        yield janitor


def build(engine, files):
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    context.seek(0)
    return engine.images.build(fileobj=context, custom_context=True, forcerm=True)[0].id


def test_postgres_honours_the_official_variables_on_loopback_and_leaves_nothing(
    janitor, docker_engine, marked, tmp_path
):
    dockerfile = f"FROM {POSTGRES}\nLABEL {marked}=1\nVOLUME /spare\nCOPY init /docker-entrypoint-initdb.d\n"
    files = {
        "Dockerfile": dockerfile.encode(),
        "init/1.sql": b"CREATE EXTENSION pgcrypto; CREATE TABLE seen (name text)",
        "init/2.sql.gz": gzip.compress(b"INSERT INTO seen VALUES ('gz')"),
        "init/3.sh": b"""psql -U "$POSTGRES_USER" "$POSTGRES_DB" -c "INSERT INTO seen VALUES ('sh')" """,
    }
    env = {"POSTGRES_USER": "ada", "POSTGRES_PASSWORD": "a b", "POSTGRES_DB": "ships", "PGDATA": "/scratch/data"}
    env["POSTGRES_INITDB_ARGS"] = "--no-sync --data-checksums"
    client = {"PGHOST": "127.0.0.1", "PGUSER": "ada", "PGPASSWORD": "a b", "PGDATABASE": "ships"}
    query, out = tmp_path / "query", tmp_path / "out"
    query.write_text("TABLE seen; SHOW work_mem; SHOW data_checksums; SHOW data_directory; SELECT repeat('x', 999999)")
    command = ["postgres", "-c", "work_mem=7MB"]
    with server_container(janitor, build(docker_engine, files), 5432, env, command, ["/scratch"]) as server:
        assert wait_until(lambda: not server.run(["pg_isready"], client, None, out), 60), server.log()
        assert server.run(["psql", "-At"], client, query, out) == ""
        assert out.read_text().split() == ["gz", "sh", "7MB", "on", "/scratch/data", "x" * 999999]
        assert "nowhere" in server.run(["pg_dump", "nowhere"], client, None, out)
        [container] = docker_engine.api.containers(filters={"label": marked})
        assert [(port["IP"], port["PublicPort"]) for port in container["Ports"]] == [("127.0.0.1", server.address[1])]
    assert not docker_engine.api.containers(all=True, filters={"label": marked})
    volumes = {mount["Name"] for mount in container["Mounts"] if mount["Type"] == "volume"}
    assert volumes
    assert volumes.isdisjoint(volume.name for volume in docker_engine.volumes.list())


def test_a_server_that_dies_is_noticed_with_its_log(janitor):
    try:
        with server_container(janitor, POSTGRES, 5432, {}, [], []) as server:
            assert wait_until(lambda: not server.alive())
            said = server.log()
    except WorldUnavailable as error:
        said = str(error)
    assert "POSTGRES_PASSWORD" in said
