"""Runs an agent on a lease, turn by turn, and says whose fault it is if it does not finish."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.contract.entrypoints import AgentEntry
from orchestrator.lease.endings import allow_hosts_line, describe_exception
from orchestrator.lease.lease import Lease
from orchestrator.lease.processes import (
    Died,
    Failed,
    Limit,
    NotItsFault,
    OverLimit,
    TooMuchOutput,
    deadline,
    run_command,
)
from orchestrator.lease.programs import IMPORT_TIME
from orchestrator.records.data import Ending
from orchestrator.records.results import Claim, Stop
from orchestrator.values import jsonable, parsed
from orchestrator.worker.values import MAX_SIZE, is_too_large

_NOT_RUNNABLE = (126, 127)

Speak = Callable[[Sequence[str], Sequence[str]], str | None]
"""Given the user's messages so far and their replies: the next message, if there is one."""


def fixed(messages: Sequence[str]) -> Speak:
    return lambda said, _: messages[len(said)] if len(said) < len(messages) else None


class _Reported(NotItsFault):
    pass


@dataclass
class Conversation:
    messages: list[str] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)
    claim: Claim | None = None
    stopped: Stop | None = None
    failure: str = ""
    """How the agent broke off by its own fault."""
    error: str = ""
    """Why it broke off through no fault of its own."""
    reported: bool = False
    """Whether that is only the agent's own word."""
    log: str = ""


def converse(
    lease: Lease,
    agent: AgentEntry,
    user: Speak,
    spare_services: bool = False,
    tell: Callable[..., None] = lambda *_, **__: None,
) -> Conversation:
    """When this returns, the agent is dead and all its calls are recorded."""
    conversation = Conversation()
    lease.recorder.recording = True
    lease.recorder.blind = bool(agent.world and lease.world[agent.world].tables())
    unfinished = Ending("crashed", detail="the agent ended while this call was running")
    chat = None
    if agent.http:
        from .served import Chat

        chat = Chat(lease, agent)
    try:
        if chat:
            chat.start()
        elif not agent.command:
            _load(lease, agent)
        limit = _agent_limit(lease)
        while (message := user(conversation.messages, conversation.replies)) is not None:
            conversation.messages.append(message)
            lease.recorder.turn = len(conversation.messages)
            tell("user", turn=lease.recorder.turn, text=message)
            if chat:
                answer = chat.ask(conversation.messages, conversation.replies, limit)
            else:
                answer = _ask(lease, agent, message, limit, conversation)
            _take(answer, conversation)
            tell("reply", turn=lease.recorder.turn, text=conversation.replies[-1])
        if passed := lease.recorder.exceeded():
            raise OverLimit(passed)
        conversation.stopped = "answered" if conversation.replies[-1].strip() else "no_answer"
    except OverLimit as stop:
        limit_passed: Stop = "no_answer" if isinstance(stop, TooMuchOutput) else "time_limit"
        conversation.stopped = "call_limit" if lease.recorder.over_calls else limit_passed
        conversation.failure = f"the agent was stopped: {stop}"
        unfinished = Ending("timeout", detail=str(stop))
    except (Died, Failed) as stop:
        conversation.failure, conversation.stopped = f"the agent crashed: {stop}", "crash"
        conversation.error = lease.programs.egress.outage() or ""
    except NotItsFault as stop:
        conversation.error, conversation.reported = str(stop), isinstance(stop, _Reported)
    conversation.log = chat.log() if chat else conversation.log
    lease.taps.killing = True
    lease.kill(spare_services)
    lease.recorder.abandon(unfinished)
    lease.recorder.blind = False
    conversation.error = lease.recorder.problem or conversation.error
    conversation.log = conversation.log or lease.programs.log
    return conversation


def unreachable(lease: Lease, agent: AgentEntry) -> str:
    """Why the agent cannot be loaded, or its server started; empty if it can. It is told nothing."""
    try:
        if agent.http:
            from .served import Chat

            Chat(lease, agent).start()
        elif not agent.command:
            _load(lease, agent)
    except (OverLimit, Died, Failed, NotItsFault) as problem:
        return str(problem)
    return ""


def _agent_limit(lease: Lease) -> Limit:
    recorder, model, seconds = lease.recorder, lease.programs.model, lease.limits.time

    def own_time() -> float:
        return recorder.agents_time() - (model.waited if model else 0)

    end = own_time() + seconds

    def passed() -> str:
        late = f"it ran for more than {seconds:g}s (limits.time)" if own_time() > end else ""
        return recorder.exceeded() or (model and model.exceeded()) or late

    return passed


def _load(lease: Lease, agent: AgentEntry) -> None:
    entry = agent.entry or agent.from_
    late = deadline(max(IMPORT_TIME, lease.limits.time), "importing it")
    reply = lease.programs.ask(lambda: late() or lease.recorder.exceeded(), "load_agent", spec=agent.spec(lease.scope))
    if "unreachable" in reply:
        raise NotItsFault(f"the agent's entry {entry} cannot be reached: {reply['unreachable']}")
    if "missing" in reply:
        raise NotItsFault(
            f"the agent's environment is incomplete: {describe_exception(reply)}\n"
            "Name its dependencies in orch.yaml:  runtime: {install: requirements.txt}"
        )
    if "raised" in reply:
        raise Failed(f"importing it raised {describe_exception(reply)}")
    for key in reply["result"]:
        raise NotItsFault(f"{agent.inject_place(key)}: inject: neither {entry} nor a factory takes {key}")


def _ask(lease: Lease, agent: AgentEntry, message: str, limit: Limit, conversation: Conversation) -> Any:
    if agent.command:
        return _ask_command(lease, agent.command.resolve(lease.scope), message, limit, conversation)
    args = jsonable(agent.args.resolve(lease.scope)) if agent.args else {}
    reply = lease.programs.ask(limit, "turn", message=message, args=args)
    if "result" in reply:
        answer = reply["result"]
        if is_too_large(answer):
            raise TooMuchOutput(f"its reply has more than {MAX_SIZE:,} characters")
        if isinstance(answer, dict) and answer.get("error") and reply["hosts"]:
            line = allow_hosts_line(reply["hosts"][0])
            return {"error": f"{answer['error']}\nThe sandbox blocks {reply['hosts'][0]}. To open it:  {line}"}
        return answer
    if "unreachable" in reply:
        raise NotItsFault(f"the agent {agent.entry or agent.from_} cannot be used: {reply['unreachable']}")
    if reply["raised"]["refusal"] and not reply["raised"]["where"]:
        raise NotItsFault(
            f"{agent.entry or agent.from_} cannot be called with the message and its `args`: {reply['raised']['text']}"
        )
    raise Failed(describe_exception(reply))


def _ask_command(lease: Lease, command: str, message: str, limit: Limit, conversation: Conversation) -> Any:
    channel = lease.programs.spawn("command", ["/bin/sh", "-c", command])
    try:
        output, ended = run_command(lease.slot.link, channel, message, limit)
    except OverLimit:
        conversation.log = lease.slot.link.log(channel)
        raise
    conversation.log = ended.log
    if ended.code in _NOT_RUNNABLE or (ended.code == 2 and "can't open file" in ended.log):
        raise NotItsFault(f"the agent's command cannot be run: {ended.log.strip()[-300:]}")
    if ended.code:
        raise Died(ended)
    structured = parsed(output)
    is_answer = isinstance(structured, dict) and structured and structured.keys() <= {"reply", "claim", "error"}
    return structured if is_answer else output.strip()


def _take(answer: Any, conversation: Conversation) -> None:
    if isinstance(answer, Mapping) and answer.keys() & {"reply", "claim", "error"}:
        if answer.get("error"):
            raise _Reported(f"the agent reports that its provider failed: {answer['error']}")
        conversation.claim = answer["claim"] if answer.get("claim") in ("success", "failure") else None
        answer = answer.get("reply")
    text = answer if isinstance(answer, str) else json.dumps(jsonable(answer), ensure_ascii=False)
    conversation.replies.append("" if answer is None else text)
