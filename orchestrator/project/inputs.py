"""Fingerprints of what a run's verdicts depend on. They are the same on every machine that has the same files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from orchestrator.contract.scenario import Scenario
from orchestrator.lease.testbed import Testbed
from orchestrator.records.results import RunPlan
from orchestrator.sandbox.disk import file_digest, fingerprint


def inputs_of(testbed: Testbed, scenarios: Sequence[Scenario], plan: RunPlan | None, mode: str) -> dict[str, str]:
    contract = testbed.contract
    scenario_files = [path for scenario in scenarios for path in (scenario.path, *scenario.answer_files)]
    inputs = {
        "contract": fingerprint(contract.raw, contract.file_env),
        "scenarios": fingerprint(_digests(scenario_files)),
        **testbed.inputs(is_shard=bool(plan and plan.shard)),
    }
    if mode == "replay":
        inputs["recordings"] = fingerprint(_digests((contract.repo / contract.file.model.recordings).rglob("*.json")))
    return inputs


def _digests(paths: Iterable[Path]) -> list[str]:
    return [file_digest(path) for path in sorted(set(paths)) if path.is_file()]
