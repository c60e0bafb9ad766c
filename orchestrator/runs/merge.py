"""Joins the shards of one run. Each must be there, once, whole, and made from the same files."""

from collections import Counter
from collections.abc import Sequence

from orchestrator.errors import Exit, InputError
from orchestrator.records.results import Report
from orchestrator.wording import count

from .summary import conclude

_SAME = {
    "deployment": "agent's URL",
    "contract": "orch.yaml",
    "scenarios": "scenario files",
    "code": "code",
    "recordings": "recordings",
}


def _shard(name: str, run: Report) -> tuple[int, int]:
    if not (run.plan and run.plan.shard):
        why = f"stopped early: {run.error}" if run.error else "is not a shard. Run each part with --shard I/N."
        raise InputError(f"{name} {why}")
    return run.plan.shard


def _require_alike(shards: Sequence[tuple[str, Report]]) -> None:
    def facts(run: Report) -> dict[str, object]:
        plan = run.plan.model_dump(exclude={"shard"}) if run.plan else {}
        return {**plan, "model": run.model, **{words: run.inputs.get(key) for key, words in _SAME.items()}}

    (first_name, first), *rest = [one for one in shards if one[1].inputs] or shards[:1]
    for name, run in rest:
        if differing := [key for key, value in facts(run).items() if value != facts(first)[key]]:
            raise InputError(
                f"{name} and {first_name} differ in their {' and '.join(differing)}. "
                "Run every shard with one command, on one commit."
            )


def _require_each_once(shards: Sequence[tuple[str, Report]]) -> None:
    numbers = [_shard(*one) for one in shards]
    if len(totals := sorted({total for _, total in numbers})) > 1:
        raise InputError(f"these are shards of {totals[0]} and of {totals[1]}. Give those of one run.")
    seen = Counter(index for index, _ in numbers)
    for index, times in seen.items():
        if times > 1:
            names = [name for (name, _), (own, _) in zip(shards, numbers, strict=True) if own == index]
            raise InputError(f"the shard {index}/{totals[0]} is given {times} times: {', '.join(names)}. Keep one.")
    if missing := [f"{index}/{totals[0]}" for index in range(1, totals[0] + 1) if index not in seen]:
        raise InputError(f"missing: the shard{'s' * (len(missing) > 1)} {', '.join(missing[:20])}. Give them all.")


def merge(shards: Sequence[tuple[str, Report]], report: Report) -> None:
    """Each shard comes with the name that the user gave it."""
    _require_each_once(shards)
    _require_alike(shards)
    runs = [run for _, run in sorted(shards, key=lambda one: _shard(*one))]
    lead = next((run for run in runs if run.gate == "failed"), runs[0])
    assert lead.plan
    for key in ("gate", "worlds", "probes", "model", "inputs", "now"):
        setattr(report, key, getattr(lead, key))
    # The weakest isolation must not hide behind the first shard's.
    report.sandbox, report.isolation = (
        ", ".join(sorted({getattr(run, key) for run in runs} - {""})) for key in ("sandbox", "isolation")
    )
    report.state_verified = all(run.state_verified for run in runs)
    report.plan, report.source = lead.plan.model_copy(update={"shard": None}), [run.run for run in runs]
    report.min_pass_rate = lead.min_pass_rate if report.min_pass_rate is None else report.min_pass_rate
    proofs = sorted((one for run in runs for one in run.scenarios), key=lambda one: one.proof != "proved")
    by_name = {one.name: one for one in proofs}
    report.scenarios = [by_name[name] for name in lead.plan.scenarios if name in by_name]
    report.trials, report.planned = [trial for run in runs for trial in run.trials], sum(run.planned for run in runs)
    blocked = report.gate == "failed" or any(one.proof != "proved" for one in report.scenarios)
    report.exit_status = Exit.NOT_PROVED if blocked else Exit.PASSED
    conclude(report, lead.plan.agents if report.trials else [])
    for name, run in shards:
        if run.error or (left := run.planned - len(run.trials)):
            why = run.error or f"it lacks {count(left, 'trial')}. Finish it with --resume."
            report.error, report.exit_status = f"{name} did not run to its end: {why}", Exit.ERROR
