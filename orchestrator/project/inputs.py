"""Fingerprints of what a run's verdicts depend on. They are the same on every machine that has the same files."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from orchestrator.contract import named_files
from orchestrator.contract.load import Contract
from orchestrator.contract.named_files import digests
from orchestrator.contract.scenario import Scenario, referenced_names
from orchestrator.errors import InputError
from orchestrator.lease.testbed import Testbed
from orchestrator.records.results import Report, RunPlan
from orchestrator.runs.resume import changed_files
from orchestrator.sandbox.disk import fingerprint

_WORLDS = "worlds"
_CODE = "code"
_OTHER = "other"


def inputs_of(testbed: Testbed, scenarios: Sequence[Scenario], plan: RunPlan | None, mode: str) -> dict[str, str]:
    """Return a report's `inputs`."""
    contract = testbed.contract
    scenario_files = [path for scenario in scenarios for path in (scenario.path, *scenario.answer_files)]
    inputs = {
        "contract": fingerprint(contract.raw, contract.file_env),
        "scenarios": fingerprint(_digests(contract, scenario_files)),
        **testbed.inputs(is_shard=bool(plan and plan.shard)),
    }
    if mode == "replay":
        recordings = (contract.repo / contract.file.model.recordings).rglob("*.json")
        inputs["recordings"] = fingerprint(_digests(contract, recordings))
    return inputs


def _digests(contract: Contract, paths: Iterable[Path]) -> list[str]:
    return [contract.inputs.digest(path) for path in sorted(set(paths)) if contract.inputs.is_file(path)]


def files_of(contract: Contract, scenarios: Iterable[Scenario]) -> dict[str, dict[str, str]]:
    """Return a report's `files`."""
    other = named_files.contract_files(contract)
    tasks = {}
    for scenario in scenarios:
        other += [scenario.path, *named_files.files_of_scenario(contract, scenario)]
        tasks[_task_group(scenario)] = digests(contract, named_files.task_files(contract, scenario))
    groups = {_WORLDS: _world_digests(contract), _CODE: _code_digests(contract), _OTHER: digests(contract, other)}
    return {name: group for name, group in (groups | tasks).items() if group}


def _task_group(scenario: Scenario) -> str:
    return f"setup {scenario.name}"


def _world_digests(contract: Contract) -> dict[str, str]:
    """What the baseline is built from. A world's steps count as a file, as the rest of the contract may be edited."""
    found = digests(contract, named_files.build_files(contract))
    variables = contract.raw.get("vars") or {}
    for name in contract.file.worlds:
        steps = contract.raw["worlds"][name].get("build")
        used = [variables.get(variable) for variable in referenced_names(steps)]
        found[f"worlds.{name}.build in orch.yaml"] = fingerprint(steps, used)
    return found


def _code_digests(contract: Contract) -> dict[str, str]:
    """What decides the changes that a call makes."""
    found = digests(contract, [*named_files.code_files(contract), *named_files.data_of_code(contract)])
    if contract.file.runtime.env_file:
        found[contract.file.runtime.env_file] = fingerprint(contract.raw["runtime"]["env_file"], contract.file_env)
    return found


def require_same_start(stored: Report, contract: Contract, scenarios: Collection[Scenario]) -> None:
    """Refuse to write a run's changes onto other worlds than those on which its agent made them."""
    groups = {_WORLDS: _world_digests(contract)} if stored.state_verified else {}
    for scenario in scenarios:
        groups[_task_group(scenario)] = digests(contract, named_files.task_files(contract, scenario))
    _require_same(stored, groups, "so the agent never met the state that the build and the setup now give")


def require_same_code(stored: Report, contract: Contract) -> None:
    """Refuse to compare what the tools did for the agent with what other tools would do for the solution."""
    if stored.state_verified:
        _require_same(stored, {_CODE: _code_digests(contract)}, "so the solution would not meet the agent's tools")


def _require_same(stored: Report, groups: dict[str, dict[str, str]], consequence: str) -> None:
    changed = changed_files({name: stored.files.get(name, {}) for name in groups}, groups)
    if changed and stored.files:  # orch 0.1 stored none
        raise InputError(
            f"{', '.join(changed[:5])} changed since the run {stored.run}, {consequence}. Undo that, or run it again."
        )
