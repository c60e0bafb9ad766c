"""Rates and comparisons in words. No rate is given without the trials that it leaves out."""

from orchestrator.records.results import AgentSummary, Comparison, Summary, Tally
from orchestrator.wording import count

from .screen import BAD, DOUBT, GOOD, Screen, Styled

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
_CONCLUSION_MARKS = {"better": GOOD, "worse": BAD, "no clear difference": (" ", "yellow")}


def rate_text(tally: Tally) -> str:
    """Return a text such as "3 of 4 passed (95% interval 30% to 95%); 1 error"."""
    text = f"{tally.passed:,} of {tally.graded:,} passed"
    if tally.graded > 1:
        low, high = tally.interval
        text += f" (95% interval {low:.0%} to {high:.0%})"
    ungraded = []
    if tally.unknown:
        ungraded.append(f"{tally.unknown:,} unknown")
    if tally.error:
        ungraded.append(f"{tally.error:,} error")
    if ungraded:
        text += f"; {', '.join(ungraded)}"
    return text


def reliability_text(summary: Summary) -> str:
    """Return pass^k for the largest k that was measured, after pass^3 if that is another."""
    largest = max(summary.pass_k, default=0)
    if largest < 2:
        return ""
    shown = [3, largest] if largest > 3 else [largest]
    return ", ".join(f"pass^{k} {summary.pass_k[k]:.0%}" for k in shown)


def conduct_text(agent: AgentSummary) -> str:
    """Describe how the agent worked: its reliability, its calls, how it stopped and what its model used."""
    parts = []
    reliability = reliability_text(agent)
    if reliability:
        parts.append(reliability)
    if agent.stopped:
        parts.append(f"calls per trial: {agent.calls:.3g} (solution: {agent.solution_calls:.3g})")
    for stop, number in agent.stopped.items():
        if stop != "answered":
            parts.append(f"{number:,} {STOPS[stop]}")
    if agent.unknown_tools:
        parts.append(f"{count(agent.unknown_tools, 'call')} to unknown tools")
    if agent.malformed_arguments:
        parts.append(f"{count(agent.malformed_arguments, 'call')} with malformed arguments")
    usage = agent.usage
    if usage.calls:
        tokens = f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out"
        parts.append(f"{count(usage.calls, 'model call')}, {tokens}, {usage.seconds / usage.calls:.2f}s each")
    return "; ".join(parts)


def _points(share: float) -> str:
    if share == 0:
        return "0"
    if abs(share) < 0.01:  # near zero, the side on which a bound lies is the whole question
        return f"{100 * share:+.1f}"
    return f"{100 * share:+.0f}"


def comparison_text(comparison: Comparison) -> str:
    subject = comparison.other
    if comparison.base != comparison.other:
        subject += f" against {comparison.base}"
    if not (comparison.base_counts.graded and comparison.other_counts.graded):
        return f"{subject}: not compared, as one side has no trial that passed or failed"
    low, high = comparison.interval
    interval = f"95% interval {_points(low)} to {_points(high)}"
    return f"{subject}: {comparison.conclusion}, {_points(comparison.difference)} points ({interval})"


def _agent_mark(agent: AgentSummary, min_pass_rate: float | None) -> Styled:
    meets_the_rate = min_pass_rate is not None and agent.rate >= min_pass_rate - 1e-9
    if agent.unknown or agent.error or (agent.failed and not meets_the_rate):
        return BAD
    return GOOD if agent.graded else DOUBT


def show_agent(screen: Screen, name: str, agent: AgentSummary, min_pass_rate: float | None) -> None:
    rate = rate_text(agent)
    if min_pass_rate is not None:
        rate += f"; at least {100 * min_pass_rate:g}% must"
    screen.line(_agent_mark(agent, min_pass_rate), " ", (name, "bold"), f": {rate}")
    screen.block(conduct_text(agent), 4, "dim")
    for goal, tally in agent.goals.items():
        screen.line((f"    goal {goal}: ", "dim"), rate_text(tally))
    for tag, tally in agent.tags.items():
        screen.line((f"    tag {tag}: ", "dim"), rate_text(tally))


def show_comparison(screen: Screen, comparison: Comparison, with_counts: bool = False) -> None:
    screen.line(_CONCLUSION_MARKS[comparison.conclusion], " ", comparison_text(comparison))
    if with_counts:
        if not comparison.state_verified:
            screen.block("State was not verified on one side or both: an external agent is graded on its own word.", 4)
        screen.block(f"before  {rate_text(comparison.base_counts)}", 4)
        screen.block(f"after   {rate_text(comparison.other_counts)}", 4)
    for scenario, difference in comparison.scenarios.items():
        screen.block(f"{scenario}: {100 * difference:+.0f} points", 4, "dim")
