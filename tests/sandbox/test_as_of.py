import json
import os
import subprocess
import threading
import zipfile
from datetime import UTC, date, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestrator.project.first_contract import write_first_contract
from orchestrator.report.group import ReporterGroup

TOOL = 'from langchain_core.tools import tool\n@tool\ndef ping():\n    "Answers."\n'
RELEASES = {1: "2021-06-01T12:00:00Z", 2: "2023-06-01T12:00:00Z"}


class Index(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.endswith(".whl"):
            super().do_GET()
            return
        names = {f"tiny-{version}-py3-none-any.whl": time for version, time in RELEASES.items()}
        files = [{"filename": name, "url": f"/{name}", "hashes": {}, "upload-time": at} for name, at in names.items()]
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps({"name": "tiny", "files": files}).encode())


@pytest.fixture
def index(tmp_path):
    for version in RELEASES:
        with zipfile.ZipFile(tmp_path / f"tiny-{version}-py3-none-any.whl", "w") as wheel:
            info = f"tiny-{version}.dist-info"
            wheel.writestr("tiny.py", f"VERSION = {version}")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: tiny\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Index, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/simple"
        server.shutdown()


@pytest.mark.parametrize(("day", "version"), [(date(2021, 6, 1), 1), (date(2020, 1, 1), 2)])
def test_open_versions_are_those_of_the_day_or_failing_that_of_today(repo, index, tmp_path, monkeypatch, day, version):
    monkeypatch.setenv("UV_DEFAULT_INDEX", index)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    repo.write("requirements.txt", "tiny\n")
    repo.write("app.py", "import tiny\ndef version():\n    return tiny.VERSION\n")
    repo.contract(
        runtime={"install": "requirements.txt", "as_of": day},
        worlds={"db": {"kind": "sqlite"}},
        tools={"version": "app:version"},
    )
    with repo.project() as project, project.lease() as world:
        assert world.call("version").result == version


@pytest.mark.parametrize("is_dormant", [True, False])
def test_the_first_contract_of_a_dormant_repo_has_the_day_of_its_last_commit(repo, is_dormant):
    repo.write("tools.py", TOOL)
    repo.write("requirements.txt", "langchain-core\n")
    env = {**os.environ, "GIT_COMMITTER_DATE": "2021-06-01T12:00:00Z" if is_dormant else f"{datetime.now(UTC):%FT%TZ}"}
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@example.com commit -qm first"):
        subprocess.run(["git", *command.split()], cwd=repo.path, env=env, check=True)
    write_first_contract(repo.path, ReporterGroup())
    assert repo.read("orch.yaml")["runtime"].get("as_of") == (date(2021, 6, 1) if is_dormant else None)
