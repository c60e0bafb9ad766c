"""The one function that turns a command's results into its exit status."""

from orchestrator.errors import Exit
from orchestrator.records.results import Report, Tally

_ROUNDING = 1e-9


def exit_status(report: Report, stopped_by: Exit | None = None) -> Exit:
    """Of the statuses that apply, the highest wins. `stopped_by` is that of the report's `error`, if it has its own."""
    statuses = [Exit.PASSED]
    if stopped_by is not None:
        statuses.append(stopped_by)
    elif report.error:
        statuses.append(Exit.ERROR)
    if report.gate == "failed" or any(scenario.proof != "proved" for scenario in report.scenarios):
        statuses.append(Exit.NOT_PROVED)
    if len(report.trials) < report.planned:  # whatever its rate so far, a part of a run has not passed
        statuses.append(Exit.AGENT_FAILED)
    least_rate = 1.0 if report.min_pass_rate is None else report.min_pass_rate
    statuses += [_status_of(tally, least_rate) for tally in report.agents.values()]
    return max(statuses)


def _status_of(tally: Tally, least_rate: float) -> Exit:
    if tally.error or tally.unknown:
        return Exit.ERROR
    if tally.failed and tally.rate < least_rate - _ROUNDING:
        return Exit.AGENT_FAILED
    return Exit.PASSED
