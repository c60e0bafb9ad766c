"""`--trial SCENARIO[:AGENT][:N]`: which trials of a stored run are meant."""

from orchestrator.errors import InputError
from orchestrator.records.results import Report, Trial
from orchestrator.wording import suggest


def full_name(trial: Trial) -> str:
    return ":".join(map(str, trial.key))


def trials_named(stored: Report, name: str | None) -> list[Trial]:
    """At least one. With no name, all."""

    def names(one: Trial) -> list[str]:
        return [
            f"{one.scenario}{agent}{number}" for agent in (f":{one.agent}", "") for number in (f":{one.number}", "")
        ]

    found = [one for one in stored.trials if name is None or name in names(one)]
    if not found:
        known = suggest(name or "", map(full_name, stored.trials))
        raise InputError(f"the run {stored.run} has no trial{f' {name}' * bool(name)}. {known}")
    return found
