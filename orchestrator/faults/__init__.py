"""The built-in kinds of fault. They register as anyone's would."""

from typing import Any

from orchestrator.plugin import Duration, Effect, Fault, Text, hookimpl

_TIMED_OUT = "the request timed out"  # the same words before and after the commit, or the agent could tell them apart


class Unavailable(Fault):
    id = "unavailable"

    def effect(self, args: dict[str, Any], usual: Any) -> Effect:
        return Effect(error="unavailable", message="503 the service is unavailable")


class RateLimited(Fault):
    id = "rate_limited"

    def effect(self, args: dict[str, Any], usual: Any) -> Effect:
        return Effect(error="rate_limited", message="429 too many requests; try again shortly")


class Timeout(Fault):
    id = "timeout"

    def effect(self, args: dict[str, Any], usual: Any) -> Effect:
        return Effect(error="timeout", message=_TIMED_OUT)


class TimeoutAfterCommit(Fault):
    id = "timeout_after_commit"

    def effect(self, args: dict[str, Any], usual: Any) -> Effect:
        return Effect(runs=True, error="timeout", message=_TIMED_OUT)


class FalseSuccess(Fault):
    id = "false_success"

    result: Any = None
    """What the agent is told. By default, what the tool answered in the proof."""

    def effect(self, args: dict[str, Any], usual: Any) -> Effect:
        return Effect(result=self.result if "result" in self.model_fields_set else usual)


class Malformed(Fault):
    id = "malformed"
    persists = True

    message: Text = "the arguments are not valid; change them before you call again"
    """What the agent is told."""

    def effect(self, args: dict[str, Any], usual: Any) -> Effect:
        return Effect(error="invalid", message=self.message)


class Slow(Fault):
    id = "slow"

    delay: Duration = 1.0
    """How long the call waits before the tool runs."""

    def effect(self, args: dict[str, Any], usual: Any) -> Effect:
        return Effect(runs=True, delay=self.delay)


@hookimpl
def orch_faults() -> list[type[Fault]]:
    return [Unavailable, RateLimited, Timeout, TimeoutAfterCommit, FalseSuccess, Malformed, Slow]
