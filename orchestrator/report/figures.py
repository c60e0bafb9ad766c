"""Rates and comparisons in words. No rate is given without the trials that it leaves out."""

from orchestrator.records.results import AgentSummary, Comparison, Summary, Tally
from orchestrator.wording import count

from .screen import BAD, DOUBT, GOOD, Screen

UNVERIFIED = (
    "State was not verified: the agent is external, so only its replies and the tool events that it reports are graded."
)
STOPS = {
    "answered": "answered",
    "no_answer": "gave no answer",
    "call_limit": "reached the call limit",
    "token_limit": "reached the token limit",
    "time_limit": "reached the time limit",
    "crash": "crashed",
}


def rate_text(tally: Tally) -> str:
    low, high = tally.interval
    interval = f" (95% interval {low:.0%} to {high:.0%})" * (tally.graded > 1)
    aside = [f"{number:,} {name}" for name, number in (("unknown", tally.unknown), ("error", tally.error)) if number]
    return f"{tally.passed:,} of {tally.graded:,} passed{interval}" + f"; {', '.join(aside)}" * bool(aside)


def reliability_text(summary: Summary) -> str:
    most = max(summary.pass_k, default=0)
    return ", ".join(f"pass^{k} {summary.pass_k[k]:.0%}" for k in dict.fromkeys((min(most, 3), most)) if k > 1)


def conduct_text(agent: AgentSummary) -> str:
    parts = [reliability_text(agent)]
    parts.append(f"calls per trial: {agent.calls:.3g} (solution: {agent.solution_calls:.3g})" * bool(agent.stopped))
    parts += [f"{number:,} {STOPS[stop]}" for stop, number in agent.stopped.items() if stop != "answered"]
    parts.append(f"{count(agent.unknown_tools, 'call')} to unknown tools" * bool(agent.unknown_tools))
    parts.append(
        f"{count(agent.malformed_arguments, 'call')} with malformed arguments" * bool(agent.malformed_arguments)
    )
    if (usage := agent.usage).calls:
        tokens = f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out"
        parts.append(f"{count(usage.calls, 'model call')}, {tokens}, {usage.seconds / usage.calls:.2f}s each")
    return "; ".join(filter(None, parts))


def _points(share: float) -> str:
    """Near zero, the side on which a bound lies is the whole question."""
    return f"{100 * share:+.{1 if abs(share) < 0.01 else 0}f}" if share else "0"


def comparison_text(one: Comparison) -> str:
    low, high = map(_points, one.interval)
    who = one.other if one.base == one.other else f"{one.other} against {one.base}"
    if not (one.base_counts.graded and one.other_counts.graded):
        return f"{who}: not compared, as one side has no trial that passed or failed"
    return f"{who}: {one.conclusion}, {_points(one.difference)} points (95% interval {low} to {high})"


def show_agent(screen: Screen, name: str, agent: AgentSummary, least: float | None) -> None:
    enough = not agent.failed or (least is not None and agent.rate >= least - 1e-9)
    bar = "" if least is None else f"; at least {100 * least:g}% must"
    mark = BAD if agent.unknown or agent.error or not enough else GOOD if agent.graded else DOUBT
    screen.line(mark, " ", (name, "bold"), f": {rate_text(agent)}{bar}")
    screen.block(conduct_text(agent), 4, "dim")
    for label, groups in (("goal", agent.goals), ("tag", agent.tags)):
        for title, tally in groups.items():
            screen.line((f"    {label} {title}: ", "dim"), rate_text(tally))


def show_comparison(screen: Screen, one: Comparison, counts: bool = False) -> None:
    screen.line({"better": GOOD, "worse": BAD}.get(one.conclusion, (" ", DOUBT[1])), " ", comparison_text(one))
    if counts and not one.state_verified:
        screen.block("State was not verified on one side or both: an external agent is graded on its own word.", 4)
    if counts:
        screen.block(f"before  {rate_text(one.base_counts)}\nafter   {rate_text(one.other_counts)}", 4)
    for name, difference in one.scenarios.items():
        screen.block(f"{name}: {100 * difference:+.0f} points", 4, "dim")
