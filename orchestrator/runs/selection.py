"""`--trial SCENARIO[:AGENT][:N]`: which trials of a stored run are meant."""

from orchestrator.errors import InputError
from orchestrator.records.results import Report, Trial
from orchestrator.wording import suggest


def full_name(trial: Trial) -> str:
    return f"{trial.scenario}:{trial.agent}:{trial.number}"


def trials_named(stored: Report, name: str | None) -> list[Trial]:
    """Return at least one trial. With no name, return all."""
    found = [trial for trial in stored.trials if name is None or name in _names_of(trial)]
    if not found:
        wanted = f"trial {name}" if name else "trial"
        known = suggest(name or "", [full_name(trial) for trial in stored.trials])
        raise InputError(f"the run {stored.run} has no {wanted}. {known}")
    return found


def _names_of(trial: Trial) -> list[str]:
    return [full_name(trial), f"{trial.scenario}:{trial.agent}", f"{trial.scenario}:{trial.number}", trial.scenario]
