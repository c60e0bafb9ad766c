import os
import re
import subprocess
import sys

import pytest
from support import ROOT, Repo
from uv import find_uv_bin

TUTORIAL = (ROOT / "docs/writing-a-kind.md").read_text(encoding="utf-8")
(KIND,) = re.findall(r"```python\n(.*?)```", TUTORIAL, re.DOTALL)


def installed(tmp_path, source):
    site = Repo(tmp_path / "site")
    site.write("orch_settings.py", source)
    site.write("orch_settings-1.dist-info/METADATA", "Name: orch-settings\nVersion: 1\n")
    site.write("orch_settings-1.dist-info/entry_points.txt", "[orch]\nsettings = orch_settings\n")
    return {"PYTHONPATH": str(site.path)}


def test_a_new_plugin_installs_and_passes_as_it_stands(repo, tmp_path):
    package, site = repo.orch("plugin", "new", "key-value", "--json").json["path"], tmp_path / "site"
    install = [find_uv_bin(), "pip", "install", "--python", sys.executable, "--no-deps", "--target", site, package]
    subprocess.run(install, check=True)
    env = {**os.environ, "PYTHONPATH": str(site)}
    tested = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=package, env=env, capture_output=True, text=True
    )
    assert "9 passed, 1 skipped" in tested.stdout, tested.stdout

    for name, cause in [
        ("key-value", "already exists"),
        ("sqlite", "is taken by orch-sandbox"),
        ("../x", "cannot name"),
    ]:
        refused = repo.orch("plugin", "new", name)
        assert (refused.returncode, cause in refused.stderr) == (2, True)


def test_the_tutorials_kind_is_short_conforms_and_grades_an_agent(repo, tmp_path):
    env = installed(tmp_path, KIND)
    assert len(KIND.splitlines()) < 100
    assert repo.orch("plugin", "check", "settings", env=env).returncode == 0

    repo.write("orch.yaml", "version: 1\n" + re.findall(r"```yaml\n(.*?)```", TUTORIAL, re.DOTALL)[0])
    repo.agents(
        """
        import os, socket

        def set_theme(theme: str):
            with socket.create_connection(("127.0.0.1", int(os.environ["SETTINGS_PORT"]))) as server:
                server.sendall(f"SET theme {theme}\\n".encode())
                return server.recv(999).decode()

        def right(message): return set_theme("dark")
        def wrong(message): return set_theme("dusk")
        """,
        "right",
        "wrong",
    )
    repo.contract(tools={"set_theme": "trying:set_theme"})
    repo.scenario(instruction="Dark, please.", solution=[{"call": "set_theme", "args": {"theme": "dark"}}])
    result = repo.orch("run", "--agent", "right", "--agent", "wrong", "--json", env=env)
    assert [trial["verdict"] for trial in result.json["trials"]] == ["passed", "failed"]


DEFECTS = {
    "build": [("write_text(json.dumps(self.data))", "write_text(self.data)")],
    "placeholders tables untouched mistakes": [
        ('placeholders = ("port",)', 'placeholders = ("port", "url")'),
        ("    def freeze(", "    def count(self, table):\n        return 7\n\n    def freeze("),
        ("[dict(row) for row in self.data[table]]", "self.data[table]"),
        ("len(before) - len(self.data[table])", "1"),
    ],
    "writes threads": [("    def freeze(", "    def changes(self):\n        return []\n\n    def freeze(")],
    "canaries reuse": [
        ("defaultdict(list, data)", "SHARED\n        SHARED.update({**data, **SHARED})"),
        ("class SettingsStore", "SHARED = defaultdict(list)\nclass SettingsStore"),
        (
            "    id =",
            "    def revive(self, _):\n        return not SHARED['settings'].append({'key': 'k'})\n\n    id =",
        ),
    ],
}


@pytest.mark.parametrize("rules", DEFECTS)
def test_each_check_fails_a_kind_with_its_defect(repo, tmp_path, rules):
    source = KIND
    for old, new in DEFECTS[rules]:
        assert old in source
        source = source.replace(old, new)
    result = repo.orch("plugin", "check", "settings", "--json", env=installed(tmp_path, source))
    assert result.returncode == 3
    assert {check["name"] for check in result.json["checks"] if check["status"] == "failed"} >= set(rules.split())
