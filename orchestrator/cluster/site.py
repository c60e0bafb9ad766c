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
from orchestrator.gate.bench import SandboxBench
from orchestrator.grading.proof import Proved, prove_again
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.plugin.reporters import Reporter
from orchestrator.registry import installed
from orchestrator.sandbox.choose import sandbox_name
from orchestrator.sandbox.disk import file_digest
from orchestrator.sandbox.docker.borrowing import borrowed_packages
from orchestrator.trials.jobs import Job
from orchestrator.trials.trial import run_trial

from .archive import placed, unpack
from .messages import Order, Outcome, Ready, Terms, Unfit


class Site:
    def __init__(self, stack: ExitStack, folder: Path, root: Path, terms: Terms) -> None:
        self._root, self._terms = root, terms
        if missing := [name for name in terms.variables if not os.environ.get(name)]:
            raise Unfit(
                f"it lacks {', '.join(missing)}, of runtime.pass_env. Keys are not sent: set them on the worker."
            )
        sandbox = sandbox_name(os.environ.get("ORCH_SANDBOX") or terms.sandbox)
        if sandbox == "unconfined" and terms.confined:
            raise Unfit("it has ORCH_SANDBOX=unconfined, and this run is confined. Unset that on the worker.")
        if file_digest(folder / "parcel") != terms.fingerprint:
            raise Unfit("the repo and the baseline did not arrive as they were sent.")
        unpack(folder / "parcel", folder, root, terms.repo)
        hidden = [placed(root, path) for path in terms.hidden]
        self._testbed = testbed = SandboxTestbed(
            stack, self._contract(), hidden, sandbox, 1, Reporter(io.StringIO()), folder / "baseline"
        )
        placed(root, terms.cwd).mkdir(parents=True, exist_ok=True)
        os.chdir(placed(root, terms.cwd))  # messages give paths from here
        self._require_alike()
        self._require_canaries()
        self.ready = Ready(testbed.sandbox.name, testbed.sandbox.isolation)

    def _contract(self) -> Contract:
        """The contract's `env_file` has to exist, but its values come in the terms and are never written down."""
        if self._terms.env_file and not (file := placed(self._root, self._terms.env_file)).exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
        else:
            file = None
        contract = load_contract(placed(self._root, self._terms.repo), installed(), self._terms.now)
        if file:
            file.unlink()
        return replace(contract, file_env=dict(self._terms.file_env))

    def _require_alike(self) -> None:
        """What the worker lacks would otherwise crash the agent, and count against it."""
        testbed, terms = self._testbed, self._terms
        if testbed.repo_archive.digest != terms.repo_archive:
            raise Unfit("the agent's copy of the repo differs there. Its file system may ignore case or lack links.")
        here = borrowed_packages(testbed.repo_archive) if terms.packages and testbed.sandbox.name != "docker" else []
        if missing := [name for name in terms.packages if name not in here]:
            raise Unfit(
                f"the repo imports {', '.join(missing)}, which its sandbox lacks. Install that on the worker, or add "
                "to orch.yaml:  runtime: {install: requirements.txt}"
            )
        for name, tool in testbed.toolbox.found.items():
            if "unreachable" in tool and name not in terms.unreachable:
                raise Unfit(f"it cannot load the tool {name}: {tool['unreachable']}")

    def _require_canaries(self) -> None:
        if not (suite := installed().suites.get("canary")):
            raise Unfit("it has no canary probes. Install orch-sandbox on it again.")
        for probe in suite().run(SandboxBench(self._testbed, suite.id)):
            if probe.status == "failed":
                raise Unfit(f"its canary failed: {probe.id} {probe.detail}")

    def _proved(self, order: Order) -> Proved:
        testbed, path = self._testbed, placed(self._root, order.file)

        def load() -> dict[str, Scenario]:
            name = path.relative_to(testbed.contract.repo / FOLDER).with_suffix("").as_posix()
            return {one.name: one for one in load_scenarios(name, path, testbed.contract)}

        proved = testbed.once(
            ("proved", order.scenario), lambda: prove_again(testbed, testbed.once(path, load)[order.scenario])
        )
        if proved.report.proof != "proved":
            raise Unfit(f"the scenario is {proved.report.proof} there: {proved.report.detail}")
        return proved

    def run(self, order: Order) -> Outcome:
        job = Job(self._proved(order), order.agent, order.number, order.overlay, order.mode, order.options)
        tape = placed(self._root, order.tape)
        if order.recording is not None:
            tape.parent.mkdir(parents=True, exist_ok=True)
            tape.write_bytes(order.recording)
        events: list[dict[str, Any]] = []
        trial = run_trial(self._testbed, job, events.append)
        recording = tape.read_text("utf-8") if order.mode == "record" and tape.exists() else None
        if order.mode in ("record", "replay"):
            tape.unlink(missing_ok=True)
        return Outcome(self._as_the_callers(trial.model_dump(mode="json")), self._as_the_callers(events), recording)

    def _as_the_callers(self, value: object) -> str:
        return json.dumps(value).replace(json.dumps(str(self._root))[1:-1], "")
