"""Checks on the calls that the agent made."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from orchestrator.plugin import Call, CheckFailed, CheckUnknown, Evidence, matches, show

from .turns import TurnCheck

_MOST_LISTED = 5


class _CallCheck(TurnCheck):
    args: dict[str, Any] = {}
    """Arguments that the call has. It may have others."""
    status: Literal["ok", "refused", "crashed", "timeout"] | None = None
    """By default a call counts however it ended."""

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
    """A tool that was called first. No such call wrote anything before it."""

    def tools(self) -> Sequence[str]:
        return [self.called, self.after] if self.after else [self.called]

    def verify(self, evidence: Evidence) -> None:
        calls = evidence.trial.calls
        fitting = [call for call in calls if self.fits(call)]
        is_right_number = bool(fitting) if self.count is None else len(fitting) == self.count
        if not is_right_number:
            raise CheckFailed(self._wrong_number(calls, len(fitting)))
        if self.after and fitting:
            self._require_order(evidence, len(fitting))

    def _wrong_number(self, calls: Sequence[Call], found: int) -> str:
        wanted = "at least 1" if self.count is None else self.count
        with_args = f" with {show(self.args)}" if self.args else ""
        seen = [f"{call}  {call.status}, turn {call.turn}" for call in calls if call.tool == self.called]
        return "\n".join([f"expected {wanted} of {self.called}{with_args}, found {found}", *seen[:_MOST_LISTED]])

    def _require_order(self, evidence: Evidence, fitting: int) -> None:
        early = []
        for call in evidence.trial.calls:
            if self.fits(call):
                early.append(call)
            if call.tool == self.after:
                break
        if len(early) == fitting or any(evidence.wrote(call) for call in early):
            raise CheckFailed(f"{early[0]} was called with no {self.after} before it")
        for call in early:
            if evidence.wrote(call) is None:
                raise CheckUnknown(
                    f"{call} was called with no {self.after} before it, and orch.yaml does not say whether it `writes`"
                )


class NotCalled(_CallCheck):
    key = "not_called"

    not_called: str
    """A tool."""

    def verify(self, evidence: Evidence) -> None:
        for call in evidence.trial.calls:
            if self.fits(call):
                raise CheckFailed(f"it called {call}{self.in_turn}")
