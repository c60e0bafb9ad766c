"""`--failed`: the plan for running again what did not pass in the last run."""

from orchestrator.errors import InputError
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.results import Report, RunPlan
from orchestrator.wording import count

from .plan import Plan
from .workspace import Workspace


def plan_for_failures(workspace: Workspace, asked: Plan, chosen: RunPlan, last: Report, reporter: Reporter) -> RunPlan:
    """`chosen` is what the command would run without `--failed`."""
    undone = last.planned - len(last.trials)
    if asked.resume and last.plan and last.plan.only is not None and undone > 0:
        return last.plan  # the last run is this very command, broken off
    if not last.plan or (last.gate != "passed" and last.state_verified):
        raise InputError(f"--failed: the last run, {last.run}, did not get as far as its trials. Run without it.")

    agents = workspace.agents(asked.agents or last.plan.agents)
    keys = [trial.key for trial in last.trials if trial.verdict != "passed"]
    for scenario in last.scenarios:
        if scenario.proof != "proved":
            keys += [(scenario.name, agent, number) for agent in agents for number in range(1, last.plan.trials + 1)]
    only = [(name, agent, number) for name, agent, number in keys if name in chosen.scenarios and agent in agents]

    if undone > 0:
        lacks = f"the last run, {last.run}, left {count(undone, 'trial')} undone"
        if not only:  # running nothing would pass for a whole run that had no failure
            raise InputError(f"--failed: {lacks}, and none that it ran is to be run again. Use --resume.")
        reporter.note(f"--failed: {lacks}. Only --resume runs those.")
    sequel = " They run again." if only else ""
    reporter.note(f"{count(len(only), 'trial')} of {last.run} did not pass.{sequel}")
    scenarios = list(dict.fromkeys(name for name, _, _ in only))
    narrowed = {"scenarios": scenarios, "agents": agents, "shard": asked.shard, "only": only}
    return last.plan.model_copy(update={**narrowed, "clock": asked.clock or last.plan.clock})
