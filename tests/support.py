"""A scratch repository, and two ways to run orch on it. Both use real sandboxes and real databases."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from orchestrator import Project
from orchestrator.agents.choose import driver_for
from orchestrator.agents.conversation import converse, fixed
from orchestrator.grading.proof import prove
from orchestrator.lease.injection import Injector
from orchestrator.lease.recorder import CallObserver
from orchestrator.project.instants import jobs_at_their_instants
from orchestrator.project.pipeline import Plan, execute
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup
from orchestrator.trials.jobs import plan_jobs
from orchestrator.trials.trial import run_trial

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
ORCH = Path(sys.executable).with_name("orch")


def require(available, what):
    """A real part that is missing is a skip on a user's machine, and a failure in CI."""
    if not available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def require_own_network():
    """Landlock, which orch takes otherwise, shares the machine's, and grants only the ports that orch chose."""
    require(shutil.which("bwrap"), "bubblewrap")


def wait_until(condition, seconds=30):
    end = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < end:
        time.sleep(0.02)
    return result


def processes_with(text):
    """The ids of the processes that have this text in their command line."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if text in (folder / "cmdline").read_text(errors="replace"):
                found.append(int(folder.name))
    return found


def talk_to(lease, agent, messages):
    """The converse phase alone, with no faults."""
    lease.recorder.start_recording(Injector(), CallObserver())
    return converse(driver_for(lease, agent), fixed(messages))


class Repo:
    def __init__(self, path):
        self.path = path
        path.mkdir(exist_ok=True)

    def write(self, name, content):
        """Text is dedented, bytes are written as they are, and anything else becomes YAML."""
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            file.write_bytes(content)
        elif isinstance(content, str):
            file.write_text(textwrap.dedent(content).lstrip("\n"), encoding="utf-8")
        else:
            YAML().dump(content, file)
        return file

    def edit(self, name, old, new):
        file = self.path / name
        text = file.read_text(encoding="utf-8")
        assert old in text, f"{name} does not have {old!r}"
        file.write_text(text.replace(old, new, 1), encoding="utf-8")

    def read(self, name):
        return YAML(typ="safe").load(self.path / name)

    def update(self, name, **keys):
        """Set top-level keys of a YAML file; None removes one."""
        present = self.read(name) if (self.path / name).exists() else {}
        self.write(name, {key: value for key, value in {**present, **keys}.items() if value is not None})

    def contract(self, **keys):
        self.update("orch.yaml", **{"version": 1, **keys})

    def scenario(self, name="lend", **keys):
        self.update(f"scenarios/{name}.yaml", **keys)

    def agents(self, source, *names):
        """Write functions to trying.py, and make the named ones the contract's agents."""
        self.write("trying.py", source)
        self.contract(agents={name: f"trying:{name}" for name in names})

    def project(self, **options):
        return Project(self.path, **options)

    def do(self, command, **plan):
        """provision, prove or run within this process, which saves starting Python. Gives the report."""
        return execute(Plan(command, self.path, **plan), ReporterGroup())

    def trials(self, model="live"):
        """Every agent on every scenario, without the gate: each of its leases would start a service."""
        workspace = Workspace(self.path, None)
        with ExitStack() as stack:
            testbed = workspace.open(stack, ReporterGroup())
            proofs = testbed.each(lambda one: prove(testbed, one, False), workspace.scenarios((), ()), "proving")
            assert [one.report for one in proofs if one.report.proof != "proved"] == []
            jobs = plan_jobs(testbed, proofs, list(workspace.contract.file.agents), 1, (), model)
            trials = []
            for own_testbed, group in jobs_at_their_instants(workspace, testbed, jobs):
                trials += own_testbed.each(partial(run_trial, own_testbed), group, "trials")
            return trials

    def start(self, *args, env=None, **options):
        return subprocess.Popen(
            [ORCH, *map(str, args), "--repo", self.path],
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
            env={**os.environ, **(env or {})},
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
        )

    def orch(self, *args, env=None):
        """The real command. With --json, the result has the document as `.json`."""
        with self.start(*args, env=env) as process:
            try:
                out, err = process.communicate(timeout=300)
            finally:
                process.kill()
        result = subprocess.CompletedProcess(args, process.returncode, out, err)
        result.json = json.loads(out) if "--json" in args and out else None
        return result
