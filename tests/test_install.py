"""The package as users get it: built into a wheel by way of the sdist, and installed with no extras, far from here."""

import os
import platform
import subprocess
import sys
import tarfile
import zipfile
from xml.etree import ElementTree

from support import ROOT, require
from uv import find_uv_bin

from orchestrator.sandbox.clock import compiling

PACKAGES = ("orchestrator", "probes/orch_probes", "world_kinds/orch_kinds")
DESK = """
    import sqlite3

    def init_db():
        with sqlite3.connect("desk.db") as db:
            db.execute("CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, text TEXT)")

    def note(text: str):
        if not isinstance(text, str):
            raise ValueError("a note is text")
        with sqlite3.connect("desk.db") as db:
            db.execute("INSERT INTO notes (text) VALUES (?)", (text,))
        return "noted"

    TOOLS = [note]
"""
AGENTS = """
    from desk import note

    def right(message):
        return note("milk")

    def wrong(message):
        return note("silk")
"""


def uv(*args):
    done = subprocess.run([find_uv_bin(), "--quiet", *args], capture_output=True, text=True)
    require("Failed to fetch" not in done.stderr, f"a package index: {done.stderr}")
    assert done.returncode == 0, done.stderr


def test_the_wheel_has_every_file_and_does_the_main_job_with_no_extras(repo, tmp_path):
    uv("build", "--python", sys.executable, "--out-dir", tmp_path / "dist", ROOT)
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name.partition(".dist-info/")[2] or name for name in archive.namelist()}
    sources = {
        str(path.relative_to((ROOT / package).parent))
        for package in PACKAGES
        for path in (ROOT / package).rglob("*")
        if path.is_file() and path.suffix not in (".pyc", ".so")
    }
    machines = [platform.machine()] if compiling.uses_cc() else compiling.MACHINES
    sources |= {f"orchestrator/sandbox/clock/orch-clock-{machine}.so" for machine in machines}
    with tarfile.open(*tmp_path.glob("dist/*.tar.gz")) as archive:
        assert [name for name in archive.getnames() if name.endswith(".so")] == []
    assert shipped == sources | {"METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE"}

    venv = tmp_path / "my tools"
    uv("venv", "--no-project", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, "--constraint", (ROOT / "requirements.lock").as_uri(), wheel)
    # Bytecode is let be written, or each command would compile every dependency again.
    env = {**os.environ, "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": "", "PYTHONWARNINGS": "default"}

    def run(status, program, *args):
        done = subprocess.run([venv / "bin" / program, *args], cwd=repo.path, env=env, capture_output=True, text=True)
        said = done.stdout + done.stderr
        assert done.returncode == status, said
        assert "Warning" not in said
        return said

    repo.write("desk.py", DESK)
    run(0, "orch", "provision")
    repo.agents(AGENTS, "right", "wrong")
    repo.scenario("note", instruction="Note milk.", solution=[{"call": "note", "args": {"text": "milk"}}])
    reports = ["--html", tmp_path / "report.html", "--junit", tmp_path / "junit.xml"]
    run(1, "python", "-m", "orchestrator", "run", "--agent", "right", "--agent", "wrong", *reports)
    failed = [case.attrib for case in ElementTree.parse(tmp_path / "junit.xml").iterfind(".//testcase[failure]")]
    assert len(failed) == 1 and "wrong" in str(failed)
    assert "silk" in (tmp_path / "report.html").read_text(encoding="utf-8")

    repo.contract(worlds={"db": {"kind": "postgres", "env": {"DESK_URL": "${url}"}}})
    assert "pip install 'orch-sandbox[postgres]'" in run(4, "orch", "provision")
