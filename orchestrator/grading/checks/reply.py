"""The check on what the agent said."""

import re
from collections.abc import Callable
from typing import Any, ClassVar, Self

from pydantic import model_validator

from orchestrator.plugin import CheckFailed, Evidence, Options, Text, as_pattern, show

from .numbers import contains
from .turns import TurnCheck


class Wording(Options):
    contains: list[Text] | Text = []
    """Text, or several that must all be there. A number is found by its value, and never within another."""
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


class Reply(TurnCheck):
    key = "reply"
    quoting: ClassVar[dict[str, Callable[[str, Any], str]]] = {"reply.matches": as_pattern}

    reply: Wording

    def verify(self, evidence: Evidence) -> None:
        wanted = self.reply
        text = evidence.trial.reply
        if self.turn:
            replies = evidence.trial.replies
            text = replies[self.turn - 1] if self.turn <= len(replies) else ""
        fold = str.casefold if wanted.ignore_case else str
        flags = re.IGNORECASE if wanted.ignore_case else 0
        parts = [wanted.contains] if isinstance(wanted.contains, str) else wanted.contains

        unmet = [f"contain {show(part)}" for part in parts if not contains(fold(text), fold(part))]
        if wanted.matches and not evidence.search(wanted.matches, text, flags):
            unmet.append(f"match {wanted.matches}")
        if wanted.equals is not None and fold(wanted.equals.strip()) != fold(text.strip()):
            unmet.append(f"equal {show(wanted.equals)}")
        if unmet:
            raise CheckFailed(f"the reply does not {' or '.join(unmet)}\nit is {show(text, 400)}")
