import pytest

from orch_kinds.compose.definition import Definition
from orch_kinds.compose.rendering import Renderer
from orchestrator.errors import WorldUnavailable

SHORT_FORMS = """
services:
  api:
    build: .
    command: echo "a b" $$HOME
    environment: [SIGN==, UNSET, WORD=no]
    ports: ["8000:80", 53/udp]
    expose: [3000, 5/udp]
    links: ["cache:memory"]
    volumes: [./data:/data/, /scratch]
    tmpfs: /run
    healthcheck: {test: "true"}
    configs: [motd]
  cache: {image: orch-absent:offline}
configs:
  motd: {content: hello}
"""


def test_short_forms_and_a_lone_equals_sign_are_read(repo):
    repo.write("copy/compose.yaml", SHORT_FORMS)
    repo.write("copy/data/note", "")
    root = repo.path / "copy"
    file = Renderer(root, None).render({})
    api = Definition(file, "api")
    launch = api.launch("image", api.env, root)

    assert api.env == {"SIGN": "=", "WORD": "no"}
    assert api.ports == [80, 3000]
    assert api.needs == {"cache": "service_started"}
    assert api.health_test == ["CMD-SHELL", "true"]
    assert Definition(file, "cache").names == ["cache", "memory"]
    assert launch.command == ["echo", "a b", "$HOME"]
    assert launch.entrypoint is None
    assert launch.copies["/data"] == root / "data"
    assert launch.copies["/motd"].read_text() == "hello"
    assert (launch.volumes, launch.scratch) == ({"/scratch": "api:/scratch"}, ["/run"])


def test_compose_1_is_refused_with_the_way_out(repo, monkeypatch):
    repo.write("compose.yaml", SHORT_FORMS)
    repo.write("bin/docker-compose", "#!/bin/sh\necho 1.29.2\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(repo.path / "bin"))
    with pytest.raises(WorldUnavailable, match=r"compose\.yaml needs Compose 2 or later, and .* is version 1\.29\.2"):
        Renderer(repo.path, None).render({})
