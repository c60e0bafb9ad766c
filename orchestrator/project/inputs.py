"""Fingerprints of what a run's verdicts depend on. They are the same on every machine that has the same files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from orchestrator.contract.scenario import Scenario
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.records.results import Report
from orchestrator.sandbox.disk import file_digest, fingerprint

from .staging import Stage


def _digests(paths: Iterable[Path]) -> list[str]:
    return [file_digest(path) for path in sorted(set(paths)) if path.is_file()]


def inputs_of(testbed: Stage, scenarios: Sequence[Scenario], report: Report) -> dict[str, str]:
    contract = testbed.contract
    files = [path for scenario in scenarios for path in (scenario.path, *scenario.answer_files)]
    inputs = {
        "contract": fingerprint(contract.raw, contract.file_env),
        "scenarios": fingerprint(_digests(files)),
    }
    if not isinstance(testbed, SandboxTestbed):
        return {**inputs, "deployment": testbed.fingerprint}
    inputs["files"] = testbed.repo_archive.digest[:24]
    if report.model == "replay":
        inputs["recordings"] = fingerprint(_digests((contract.repo / contract.file.model.recordings).rglob("*.json")))
    if report.plan and report.plan.shard:  # shards may rightly differ in other files, such as each other's reports
        inputs["code"] = fingerprint(
            _digests(contract.repo / name for name in testbed.repo_archive.names if name.endswith(".py"))
        )
    return inputs
