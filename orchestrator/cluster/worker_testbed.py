"""The caller's testbed, opened again on a worker. It runs no trial until it has shown that it is as sound."""

import io
import json
import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.contract.load import Contract, load_contract
from orchestrator.contract.scenario import FOLDER, Scenario, load_scenarios
from orchestrator.contract.secrets import secrets_of
from orchestrator.formats.input_files import InputFiles
from orchestrator.gate.bench import SandboxBench
from orchestrator.grading.proof import Proved, prove_again
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.plugin.reporters import Reporter
from orchestrator.registry import installed
from orchestrator.sandbox.choose import sandbox_name
from orchestrator.sandbox.disk import file_digest
from orchestrator.sandbox.docker.borrowing import borrowed_packages
from orchestrator.trials.jobs import Job
from orchestrator.trials.passed_variables import with_passed_variables
from orchestrator.trials.trial import run_trial

from .archive import placed, unpack
from .messages import Ready, RunManifest, TrialRequest, TrialResult, WorkerUnfit

ARCHIVE_NAME = "run.tar.gz"


class WorkerTestbed:
    """Opens a run's archive, which lies in `folder`, with the caller's files under `root`.

    It raises `WorkerUnfit` if a trial here would not mean what it means on the caller.
    """

    def __init__(self, stack: ExitStack, folder: Path, root: Path, manifest: RunManifest) -> None:
        self._root = root
        self._manifest = manifest
        self._require_variables()
        sandbox = self._sandbox_name()
        if file_digest(folder / ARCHIVE_NAME) != manifest.fingerprint:
            raise WorkerUnfit("the repo and the baseline did not arrive as they were sent.")
        unpack(folder / ARCHIVE_NAME, folder, root, manifest.repo)
        hidden = [placed(root, path) for path in manifest.hidden]
        silent = Reporter(io.StringIO())
        self._testbed = SandboxTestbed(stack, self._load_contract(), hidden, sandbox, 1, silent, folder / "baseline")
        cwd = placed(root, manifest.cwd)
        cwd.mkdir(parents=True, exist_ok=True)
        os.chdir(cwd)  # messages give paths from here
        # What the worker lacks would otherwise crash the agent, and count against it.
        self._require_same_repo()
        self._require_packages()
        self._require_tools()
        self._require_canaries()
        self.ready = Ready(self._testbed.sandbox.name, self._testbed.sandbox.isolation)

    def _require_variables(self) -> None:
        missing = [name for name in self._manifest.variables if not os.environ.get(name)]
        if missing:
            raise WorkerUnfit(
                f"it lacks {', '.join(missing)}, of runtime.pass_env. Keys are not sent: set them on the worker."
            )

    def _sandbox_name(self) -> str:
        """Let the worker's own setting choose the sandbox, unless that would take a confined run's isolation away."""
        name = sandbox_name(os.environ.get("ORCH_SANDBOX") or self._manifest.sandbox)
        if name == "unconfined" and self._manifest.confined:
            raise WorkerUnfit("it has ORCH_SANDBOX=unconfined, and this run is confined. Unset that on the worker.")
        return name

    def _load_contract(self) -> Contract:
        """Load the contract. Its `env_file` has to exist, but the values come in the manifest and are never stored."""
        manifest = self._manifest
        with ExitStack() as stack:
            if manifest.env_file:
                env_file = placed(self._root, manifest.env_file)
                if not env_file.exists():
                    env_file.parent.mkdir(parents=True, exist_ok=True)
                    env_file.touch()
                    stack.callback(env_file.unlink)
            repo = placed(self._root, manifest.repo)
            contract = load_contract(repo, installed(), manifest.clock, inputs=InputFiles(self._root))
        return replace(contract, file_env=dict(manifest.file_env))

    def _require_same_repo(self) -> None:
        if self._testbed.repo_archive.digest != self._manifest.repo_archive:
            raise WorkerUnfit(
                "the agent's copy of the repo differs there. Its file system may ignore case or lack links."
            )

    def _require_packages(self) -> None:
        if not self._manifest.packages:
            return
        available = []
        if self._testbed.sandbox.name != "docker":
            available = borrowed_packages(self._testbed.repo_archive)
        missing = [name for name in self._manifest.packages if name not in available]
        if missing:
            raise WorkerUnfit(
                f"the repo imports {', '.join(missing)}, which its sandbox lacks. Install that on the worker, or add "
                "to orch.yaml:  runtime: {install: requirements.txt}"
            )

    def _require_tools(self) -> None:
        for name, tool in self._testbed.toolbox.found.items():
            if "unreachable" in tool and name not in self._manifest.unreachable:
                raise WorkerUnfit(f"it cannot load the tool {name}: {self._hide(tool['unreachable'])}")

    def _require_canaries(self) -> None:
        suite = installed().suites.get("canary")
        if suite is None:
            raise WorkerUnfit("it has no canary probes. Install orch-sandbox on it again.")
        for probe in suite().run(SandboxBench(self._testbed, suite.id)):
            if probe.status == "failed":
                raise WorkerUnfit(f"its canary failed: {probe.id} {self._hide(probe.detail)}")

    def _proved(self, request: TrialRequest) -> Proved:
        """Load and prove a trial's scenario, once for all of its trials on this worker."""
        testbed = self._testbed
        path = placed(self._root, request.file)

        def load() -> dict[str, Scenario]:
            name = path.relative_to(testbed.contract.repo / FOLDER).with_suffix("").as_posix()
            return {scenario.name: scenario for scenario in load_scenarios(name, path, testbed.contract)}

        def prove() -> Proved:
            scenarios = testbed.once(path, load)
            return prove_again(
                testbed, with_passed_variables(testbed.contract, scenarios[request.scenario], request.mode)
            )

        proved = testbed.once(("proved", request.scenario), prove)
        if proved.report.proof != "proved":
            raise WorkerUnfit(f"the scenario is {proved.report.proof} there: {self._hide(proved.report.detail)}")
        return proved

    def run(self, request: TrialRequest) -> TrialResult:
        job = Job(
            self._proved(request),
            request.agent,
            request.number,
            request.overlay,
            request.mode,
            request.options,
            self._testbed.instant,
            request.recorded_seed,
            request.pinned,
        )
        recording_path = placed(self._root, request.recording_path)
        if request.recording is not None:
            recording_path.parent.mkdir(parents=True, exist_ok=True)
            recording_path.write_bytes(request.recording)

        events: list[dict[str, Any]] = []
        trial = run_trial(self._testbed, job, events.append)

        recording = None
        may_record = request.mode in ("record", "refresh")
        if may_record and recording_path.exists() and recording_path.read_bytes() != request.recording:
            recording = recording_path.read_text("utf-8")
        if request.mode in ("record", "replay", "refresh"):
            recording_path.unlink(missing_ok=True)
        return TrialResult(self._to_json(trial.model_dump(mode="json")), self._to_json(events), recording)

    def _hide(self, text: str) -> str:
        """The caller does not know this worker's own keys, and so could not hide them."""
        return secrets_of(self._testbed.contract).hide(text)

    def _to_json(self, value: object) -> str:
        """Return a value as JSON, with this worker's paths turned back into the caller's."""
        root_in_json = json.dumps(str(self._root))[1:-1]
        return json.dumps(value).replace(root_in_json, "")
