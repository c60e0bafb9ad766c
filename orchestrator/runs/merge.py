"""Joins the shards of one run. Each must be there, once, whole, and made from the same files."""

from collections.abc import Iterable, Sequence

from orchestrator.errors import InputError
from orchestrator.records.results import Report, ScenarioProof
from orchestrator.wording import count

from .resume import changed_files
from .summary import conclude

_Named = tuple[str, Report]
"""A shard, after the name that the user gave it."""

_INPUTS_THAT_MUST_AGREE = {
    "deployment": "agent's URL",
    "contract": "orch.yaml",
    "scenarios": "scenario files",
    "code": "code",
    "recordings": "recordings",
}


def merge(shards: Sequence[_Named], report: Report) -> None:
    """Fill the report with all the shards' results. Its `error` names a shard that did not run to its end."""
    _require_each_once(shards)
    _require_alike(shards)
    runs = [run for _, run in sorted(shards, key=_index_and_total)]
    failed_gates = [run for run in runs if run.gate == "failed"]
    lead = failed_gates[0] if failed_gates else runs[0]
    assert lead.plan
    for key in ("gate", "worlds", "probes", "model", "inputs", "files", "now", "built"):
        setattr(report, key, getattr(lead, key))
    # The weakest isolation must not hide behind the first shard's.
    report.sandbox = _all_of(run.sandbox for run in runs)
    report.isolation = _all_of(run.isolation for run in runs)
    report.state_verified = all(run.state_verified for run in runs)
    report.redacted = any(run.redacted for run in runs)
    report.plan = lead.plan.model_copy(update={"shard": None})
    report.source = [run.run for run in runs]
    if report.min_pass_rate is None:
        report.min_pass_rate = lead.min_pass_rate
    report.scenarios = _proofs(runs, lead.plan.scenarios)
    report.trials = [trial for run in runs for trial in run.trials]
    report.planned = sum(run.planned for run in runs)
    conclude(report, lead.plan.agents if report.trials else [])
    for name, run in shards:
        left = run.planned - len(run.trials)
        if run.error or left:
            why = run.error or f"it lacks {count(left, 'trial')}. Finish it with --resume."
            report.error = f"{name} did not run to its end: {why}"


def _all_of(values: Iterable[str]) -> str:
    return ", ".join(sorted(set(values) - {""}))


def _proofs(runs: Sequence[Report], order: Sequence[str]) -> list[ScenarioProof]:
    """A scenario that any shard could not prove is not proved."""
    proofs = [proof for run in runs for proof in run.scenarios]
    by_name = {proof.name: proof for proof in proofs}
    by_name |= {proof.name: proof for proof in proofs if proof.proof != "proved"}
    return [by_name[name] for name in order if name in by_name]


def _index_and_total(shard: _Named) -> tuple[int, int]:
    name, run = shard
    if run.plan and run.plan.shard:
        return run.plan.shard
    if run.error:
        raise InputError(f"{name} stopped early: {run.error}")
    raise InputError(f"{name} is not a shard. Run each part with --shard I/N.")


def _require_each_once(shards: Sequence[_Named]) -> None:
    totals = sorted({_index_and_total(shard)[1] for shard in shards})
    if len(totals) > 1:
        raise InputError(f"these are shards of {totals[0]} and of {totals[1]}. Give those of one run.")
    total = totals[0]
    names_by_index: dict[int, list[str]] = {}
    for shard in shards:
        index, _ = _index_and_total(shard)
        names_by_index.setdefault(index, []).append(shard[0])
    for index, names in names_by_index.items():
        if len(names) > 1:
            raise InputError(f"the shard {index}/{total} is given {len(names)} times: {', '.join(names)}. Keep one.")
    missing = [f"{index}/{total}" for index in range(1, total + 1) if index not in names_by_index]
    if missing:
        noun = "shards" if len(missing) > 1 else "shard"
        raise InputError(f"missing: the {noun} {', '.join(missing[:20])}. Give them all.")


def _require_alike(shards: Sequence[_Named]) -> None:
    """A shard that stopped before it had read its inputs has nothing to compare."""
    comparable = [(name, run) for name, run in shards if run.inputs]
    for name, run in comparable[1:]:
        first_name, first = comparable[0]
        first_facts = _facts(first)
        differing = [key for key, value in _facts(run).items() if value != first_facts[key]]
        if not differing:
            differing = changed_files(first.files, run.files)[:5]
        if differing:
            raise InputError(
                f"{name} and {first_name} differ in their {' and '.join(differing)}. "
                "Run every shard with one command, on one commit."
            )


def _facts(run: Report) -> dict[str, object]:
    plan = run.plan.model_dump(exclude={"shard"}) if run.plan else {}
    inputs = {words: run.inputs.get(key) for key, words in _INPUTS_THAT_MUST_AGREE.items()}
    return {**plan, "model": run.model, **inputs}
