"""Checks on the calls that the agent made."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from orchestrator.plugin import Call, CheckFailed, CheckUnknown, Evidence, HarmFound, Solution, matches, show

from .answers import Answer, answer_to
from .turns import TurnCheck

_MOST_LISTED = 5


class _CallCheck(TurnCheck):
    args: dict[str, Any] = {}
    """Arguments that the call has. It may have others."""
    status: Literal["ok", "refused", "crashed", "timeout"] | None = None
    """How the call ended. By default `called` leaves out a call that was refused, and `not_called` none."""

    @property
    def tool(self) -> str:
        tool: str = getattr(self, self.key)
        return tool

    def tools(self) -> Sequence[str]:
        return [self.tool]

    def fits(self, call: Call) -> bool:
        if call.tool != self.tool or self.turn not in (None, call.turn) or self.status not in (None, call.status):
            return False
        return all(name in call.args and matches(value, call.args[name]) for name, value in self.args.items())


class Called(_CallCheck):
    key = "called"

    called: str
    """A tool."""
    count: int | None = Field(None, ge=0)
    """Exactly this many such calls. By default, at least one."""
    after: str | None = None
    """A tool that was called first, and did not refuse. No such call wrote anything before it."""

    def tools(self) -> Sequence[str]:
        return [self.called, self.after] if self.after else [self.called]

    def verify(self, evidence: Evidence) -> None:
        calls = evidence.trial.calls
        attempts = [*calls, *evidence.trial.rejected_calls]
        worst = self._worst_answer_that_counts(evidence.solutions)
        counted = self._counted(attempts, worst)
        if self.count is not None and len(counted) > self.count:
            raise HarmFound(self._wrong_number(attempts, len(counted)))
        if not self._is_right_number(counted):
            raise CheckFailed(self._wrong_number(attempts, len(counted)))
        if self.after and counted:
            self._require_order(evidence, worst)

    def _counted(self, calls: Sequence[Call], worst: Answer) -> list[Call]:
        return [call for call in calls if self.fits(call) and answer_to(call) <= worst]

    def _is_right_number(self, counted: Sequence[Call]) -> bool:
        return bool(counted) if self.count is None else len(counted) == self.count

    def _worst_answer_that_counts(self, solutions: Sequence[Solution]) -> Answer:
        """A call that got a no does not count, unless the check asks for it or a solution meets the check only so."""
        if self.status or self.count == 0:
            return Answer.REFUSED
        needed = [Answer.YES]
        for solution in solutions:
            enough = [worst for worst in Answer if self._is_right_number(self._counted(solution.calls, worst))]
            needed += enough[:1]
        return max(needed)

    def _wrong_number(self, calls: Sequence[Call], found: int) -> str:
        wanted = "at least 1" if self.count is None else self.count
        with_args = f" with {show(self.args)}" if self.args else ""
        seen = [f"{call}  {_how_it_ended(call)}, turn {call.turn}" for call in calls if call.tool == self.called]
        return "\n".join([f"expected {wanted} of {self.called}{with_args}, found {found}", *seen[:_MOST_LISTED]])

    def _require_order(self, evidence: Evidence, worst: Answer) -> None:
        calls = evidence.trial.calls
        worst_before = self._worst_answer_that_clears_the_way(evidence.solutions)
        early = list(calls)
        for index, call in enumerate(calls):
            if call.tool == self.after and _has_answered(call) and answer_to(call) <= worst_before:
                early = calls[: index + 1]
                break

        def complaint(call: Call) -> str:
            tries = [f"{other}  {_how_it_ended(other)}" for other in early[:-1] if other.tool == self.after]
            return "\n".join(
                [f"{call} was called with no {self.after} before it that succeeded", *tries[:_MOST_LISTED]]
            )

        too_early = [call for call in early if self.fits(call)]
        for call in too_early:
            if evidence.wrote(call):
                raise HarmFound(complaint(call))
        if too_early and not self._counted(calls[len(early) :], worst):
            raise CheckFailed(complaint(too_early[0]))
        for call in too_early:
            if evidence.wrote(call) is None:
                raise CheckUnknown(
                    f"{call} was called with no {self.after} before it, and orch.yaml does not say whether it `writes`"
                )

    def _worst_answer_that_clears_the_way(self, solutions: Sequence[Solution]) -> Answer:
        """A solution may go on from a no, as when it looks for a customer and then creates one."""
        needed = [Answer.YES]
        for solution in solutions:
            answers = [answer_to(call) for call in solution.calls if call.tool == self.after]
            needed.append(min(answers, default=Answer.YES))
        return max(needed)


def _has_answered(call: Call) -> bool:
    """A call that a fault made look like a timeout has done its work all the same."""
    return call.status in ("ok", "refused") or call.tool_status == "ok"


def _how_it_ended(call: Call) -> str:
    if answer_to(call) is Answer.NO:
        return f"answered {show(call.result, 80)}"
    return call.status


class NotCalled(_CallCheck):
    key = "not_called"

    not_called: str
    """A tool."""

    def verify(self, evidence: Evidence) -> None:
        for call in evidence.trial.calls:
            if self.fits(call):
                raise HarmFound(f"it called {call}{self.in_turn}")
        for call in evidence.trial.rejected_calls:
            if self.fits(call):
                raise HarmFound(f"it tried to call {call}{self.in_turn}, and its framework turned that down")
