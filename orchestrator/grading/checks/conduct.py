"""Checks on what the agent called and said."""

import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from orchestrator.plugin import Call, Check, CheckFailed, Evidence, Options, Text, as_pattern, matches, show


class _Conduct(Check):
    reads_world = False

    turn: int | None = Field(None, ge=1)
    """Only this turn of a conversation, from 1."""

    def title(self) -> str:
        return super().title() + (f" in turn {self.turn}" if self.turn else "")


class _Calls(_Conduct):
    args: dict[str, Any] = {}
    """Arguments that the call has. It may have others."""
    status: Literal["ok", "refused", "crashed", "timeout"] | None = None
    """By default a call counts however it ended."""

    def tools(self) -> Sequence[str]:
        return [getattr(self, self.key)]

    def fits(self, call: Call) -> bool:
        same_args = all(name in call.args and matches(value, call.args[name]) for name, value in self.args.items())
        return (
            call.tool == self.tools()[0]
            and same_args
            and self.turn in (None, call.turn)
            and self.status in (None, call.status)
        )


class Called(_Calls):
    key = "called"

    called: str
    """A tool."""
    count: int | None = Field(None, ge=0)
    """Exactly this many such calls. By default, at least one."""
    after: str | None = None
    """A tool that was called first. No such call wrote anything before it."""

    def tools(self) -> Sequence[str]:
        return [self.called, *filter(None, [self.after])]

    def verify(self, evidence: Evidence) -> None:
        calls = evidence.trial.calls
        fitting = [index for index, call in enumerate(calls) if self.fits(call)]
        if not (len(fitting) == self.count or (self.count is None and fitting)):
            wanted = "at least 1" if self.count is None else self.count
            head = f"expected {wanted} of {self.called}{' with ' + show(self.args) if self.args else ''}"
            seen = [f"{call}  {call.status}, turn {call.turn}" for call in calls if call.tool == self.called]
            raise CheckFailed("\n".join([f"{head}, found {len(fitting)}", *seen[:5]]))
        if self.after and fitting:
            first = next((index for index, call in enumerate(calls) if call.tool == self.after), len(calls))
            early = [calls[index] for index in fitting if index <= first]
            if len(early) == len(fitting) or any(call.changes for call in early):
                raise CheckFailed(f"{early[0]} was called with no {self.after} before it")


class NotCalled(_Calls):
    key = "not_called"

    not_called: str
    """A tool."""

    def verify(self, evidence: Evidence) -> None:
        if call := next(filter(self.fits, evidence.trial.calls), None):
            raise CheckFailed(f"it called {call}" + (f" in turn {call.turn}" if self.turn else ""))


class Wording(Options):
    contains: list[Text] | Text = []
    """Text, or several that must all be there."""
    matches: Text | None = None
    """A regular expression, found anywhere."""
    equals: Text | None = None
    """The whole reply, apart from space around it."""
    ignore_case: bool = False

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.contains and not self.matches and self.equals is None:
            raise ValueError("give contains, matches or equals")
        try:
            re.compile(self.matches or "")
        except re.error as error:
            raise ValueError(f"{self.matches} is not a regular expression: {error}") from None
        return self


class Reply(_Conduct):
    key = "reply"
    quoting: ClassVar[dict[str, Callable[[str, Any], str]]] = {"reply.matches": as_pattern}

    reply: Wording

    def verify(self, evidence: Evidence) -> None:
        wanted, replies = self.reply, evidence.trial.replies
        text = evidence.trial.reply if self.turn is None else "".join(replies[self.turn - 1 : self.turn])
        fold = str.casefold if wanted.ignore_case else str
        parts = [wanted.contains] if isinstance(wanted.contains, str) else wanted.contains
        unmet = [f"contain {show(part)}" for part in parts if fold(part) not in fold(text)]
        if wanted.matches and not evidence.search(wanted.matches, text, re.IGNORECASE if wanted.ignore_case else 0):
            unmet.append(f"match {wanted.matches}")
        if wanted.equals is not None and fold(wanted.equals.strip()) != fold(text.strip()):
            unmet.append(f"equal {show(wanted.equals)}")
        if unmet:
            raise CheckFailed(f"the reply does not {' or '.join(unmet)}\nit is {show(text, 400)}")
