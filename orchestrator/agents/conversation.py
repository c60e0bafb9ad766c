"""The turn loop, which is the same for every driver."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.lease.processes import Died, Failed, NotItsFault, OverLimit, TooMuchOutput
from orchestrator.records.conversation import Conversation
from orchestrator.records.data import Ending
from orchestrator.records.results import Claim, Stop
from orchestrator.values import jsonable

from .driver import Driver

Speak = Callable[[Sequence[str], Sequence[str]], str | None]
"""The user. Given their messages so far and the replies, it returns the next message, or None to leave."""


class _ReportedError(NotItsFault):
    """The agent itself says that it was let down."""


def fixed(messages: Sequence[str]) -> Speak:
    """Return a user who says these messages, whatever the replies."""

    def speak(said: Sequence[str], replies: Sequence[str]) -> str | None:
        return messages[len(said)] if len(said) < len(messages) else None

    return speak


def _tell_nobody(event: str, **fields: Any) -> None:
    pass


def converse(
    driver: Driver, user: Speak, spare_services: bool = False, tell: Callable[..., None] = _tell_nobody
) -> Conversation:
    """Hold one conversation. When this returns, the agent has been stopped and all its calls are recorded."""
    recorder = driver.lease.recorder
    messages: list[str] = []
    replies: list[str] = []
    claim = None
    unfinished = Ending("crashed", detail="the agent ended while this call was running")
    try:
        driver.start()
        while True:
            message = user(messages, replies)
            if message is None:
                break
            messages.append(message)
            driver.lease.begin_turn(len(messages))
            tell("user", turn=recorder.turn, text=message)
            calls_before = len(recorder.calls)
            answer = driver.ask(messages, replies)
            if len(recorder.calls) > calls_before:  # an earlier claim says nothing of this work
                claim = None
            if _is_structured(answer):
                claim = _claim_of(answer) or claim
                answer = answer.get("reply")
            replies.append(_as_text(answer))
            tell("reply", turn=recorder.turn, text=replies[-1])
            passed_limit = recorder.exceeded()
            if passed_limit:
                raise OverLimit(passed_limit)
        ending = Conversation(stopped="answered" if replies[-1].strip() else "no_answer")
    except OverLimit as limit:
        unfinished = Ending("timeout", detail=str(limit))
        ending = Conversation(stopped=_stop_for(limit, recorder.over_calls), failure=f"{driver.limit_phrase}: {limit}")
    except (Died, Failed) as crash:
        failure = driver.hide(f"the agent crashed: {crash}")
        ending = Conversation(stopped="crash", failure=failure, error=driver.outage())
    except NotItsFault as problem:
        ending = Conversation(error=driver.hide(str(problem)), error_is_reported=isinstance(problem, _ReportedError))
    log = driver.stop(unfinished, spare_services)
    return replace(ending, messages=messages, replies=replies, claim=claim, shows_calls=driver.shows_calls, log=log)


def _is_structured(answer: Any) -> bool:
    return isinstance(answer, Mapping) and not answer.keys().isdisjoint(("reply", "claim", "error"))


def _claim_of(answer: Mapping[str, Any]) -> Claim | None:
    if answer.get("error"):
        raise _ReportedError(f"the agent reports that its provider failed: {answer['error']}")
    claim: Claim | None = answer.get("claim")
    return claim if claim in ("success", "failure") else None


def _as_text(reply: Any) -> str:
    if reply is None:
        return ""
    if isinstance(reply, str):
        return reply
    return json.dumps(jsonable(reply), ensure_ascii=False)


def _stop_for(limit: OverLimit, over_calls: bool) -> Stop:
    if over_calls:
        return "call_limit"
    if isinstance(limit, TooMuchOutput):
        return "no_answer"
    return "time_limit"
