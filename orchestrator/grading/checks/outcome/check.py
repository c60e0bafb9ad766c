"""The `outcome` check itself."""

from collections.abc import Generator, Sequence

from orchestrator.plugin import Aftermath, Assessment, Check, Evidence, Solution

from .judging import Judgement
from .options import OutcomeOptions
from .readback import Readback
from .watching import Observation, observe


class Outcome(Check, OutcomeOptions):
    """Rows that the agent must bring about, in time and for good."""

    key = "outcome"
    quoting = OutcomeOptions.quoting

    def tools(self) -> Sequence[str]:
        return [self.tool] if self.tool else []

    def can_be_regraded(self) -> bool:
        """A regrade has only the final rows, and not how far a replica lagged."""
        return not self.as_of

    def watch(self, aftermath: Aftermath) -> Generator[float, None, Observation]:
        return observe(aftermath, Readback(aftermath, self))

    def verify(self, evidence: Evidence) -> Assessment:
        observation: Observation = evidence.watched
        tools = self._responsible_tools(observation.readback, evidence.solutions)
        claim = evidence.trial.claim
        if not claim and self.claims:
            claim = self.claims.claim_in(evidence.trial.reply, evidence.search)

        def repeats_safely(tool: str) -> bool | None:
            if tool not in tools:
                return None
            for solution in evidence.solutions:
                if any(call.tool in tools for call in solution.calls):
                    return solution.repeats_safely(tool)
            return None

        return Judgement(observation, evidence.trial.calls, claim, tools, repeats_safely).assessment()

    def _responsible_tools(self, readback: Readback, solutions: Sequence[Solution]) -> set[str]:
        """Return the tools that should bring the outcome about."""
        if self.tool:
            return {self.tool}
        calls = [call for solution in solutions for call in solution.calls if call.status == "ok"]
        writers_of_the_table = {call.tool for call in calls if readback.is_written_by(call)}
        return writers_of_the_table or {call.tool for solution in solutions for call in solution.writing_calls}
