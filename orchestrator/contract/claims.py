"""`claims`: how to read a claim of success or failure from the reply of an agent that states none."""

from collections.abc import Callable

from orchestrator.formats.patterns import SlowPattern
from orchestrator.plugin.kinds import Options
from orchestrator.records.results import Claim

from .fields import Pattern


class Claims(Options):
    """How to read a claim from the reply of an agent that states none."""

    success: Pattern | None = None
    """A regular expression, found anywhere."""
    failure: Pattern | None = None

    def claim_in(self, reply: str, search: Callable[[str, str, int], object]) -> Claim | None:
        """A reply that matches both patterns makes no claim that can be held against it."""
        try:
            claims_success = bool(self.success and search(self.success, reply, 0))
            claims_failure = bool(self.failure and search(self.failure, reply, 0))
        except SlowPattern as error:
            raise SlowPattern(f"in `claims`, {error}") from None
        if claims_success == claims_failure:
            return None
        return "success" if claims_success else "failure"
