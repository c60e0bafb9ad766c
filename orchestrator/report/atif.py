"""Trajectories in the Agent Trajectory Interchange Format: one to a line, one for each trial.

ATIF puts a tool's result in the step of the model that asked for the call. orch records requests to the model and
calls of tools apart, so each call is paired with its request here, by order, name and arguments.
"""

import json
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from orchestrator.plugin import Call, Report, Reporter, Trial
from orchestrator.records.results import ModelTurn
from orchestrator.values import jsonable

from .figures import UNVERIFIED

_Json = dict[str, Any]

_GRADING_FIELDS = {
    "scenario",
    "number",
    "overlay",
    "unstruck_faults",
    "verdict",
    "stopped",
    "reason",
    "checks",
    "outcomes",
    "changes",
}


@dataclass
class _ToolRequest:
    tool: str
    args: Any
    """Text, if the model wrote no JSON."""
    call: Call | None = None
    """The call that was made for it, if there was one."""

    @property
    def is_malformed(self) -> bool:
        return not isinstance(self.args, dict)


@dataclass
class _Step:
    source: str
    message: str
    timestamp: str | None = None
    model_turn: ModelTurn | None = None
    requests: list[_ToolRequest] = field(default_factory=list)


def _without_none(**fields: Any) -> _Json:
    return {key: value for key, value in fields.items() if value is not None}


def _timestamp(trial: Trial, seconds: float) -> str | None:
    if trial.started is None:
        return None
    return (trial.started + timedelta(seconds=seconds)).isoformat()


def _request_for(call: Call, requests: list[_ToolRequest]) -> _ToolRequest | None:
    """Return the model's request that led to the call, if there is one."""
    waiting = [
        request
        for request in requests
        if request.tool == call.tool and request.call is None and not request.is_malformed
    ]
    for request in waiting:
        if request.args == call.args:
            return request
    # A framework may add defaults to the arguments, so the name is enough if none match.
    return waiting[0] if waiting else None


def _agent_steps(trial: Trial, turn: int) -> list[_Step]:
    """Return the agent's steps in one turn. A call that no model asked for has a step to itself."""
    model_turns = [model_turn for model_turn in trial.turns if model_turn.by == "agent" and model_turn.turn == turn]
    calls = [call for call in trial.calls if call.turn == turn]
    events: list[ModelTurn | Call] = [*model_turns, *calls]

    steps = []
    latest_requests: list[_ToolRequest] = []
    for event in sorted(events, key=lambda event: event.started):
        timestamp = _timestamp(trial, event.started)
        if isinstance(event, ModelTurn):
            latest_requests = [_ToolRequest(asked.tool, asked.args) for asked in event.calls]
            steps.append(_Step("agent", event.text, timestamp, event, latest_requests))
            continue
        request = _request_for(event, latest_requests)
        if request:
            request.call = event
        else:
            steps.append(_Step("agent", "", timestamp, requests=[_ToolRequest(event.tool, event.args, event)]))

    if turn <= len(trial.replies):
        reply = trial.replies[turn - 1]
        is_last_step = bool(steps) and steps[-1].message == reply and not steps[-1].requests
        if not is_last_step:
            steps.append(_Step("agent", reply))
    return steps


def _system_steps(trial: Trial) -> list[_Step]:
    """Return the system prompts in the agent's first request to its model."""
    model_turns = [model_turn for model_turn in trial.turns if model_turn.by == "agent"]
    if not model_turns or not isinstance(model_turns[0].given, list):
        return []
    return [
        _Step("system", str(message.get("text", "")))
        for message in model_turns[0].given
        if isinstance(message, dict) and message.get("role") in ("system", "developer")
    ]


def _steps(trial: Trial) -> list[_Step]:
    messages_sent = min(len(trial.messages), len(trial.replies) + 1)
    last_turn = max(messages_sent, len(trial.replies), *(call.turn for call in trial.calls))
    steps = _system_steps(trial)
    for turn in range(1, last_turn + 1):
        if turn <= len(trial.messages):
            steps.append(_Step("user", trial.messages[turn - 1]))
        steps += _agent_steps(trial, turn)
    return steps or [_Step("system", trial.reason)]  # the format needs at least one step


def _request_json(call_id: str, request: _ToolRequest) -> _Json:
    fields: _Json = {"function_name": request.tool, "arguments": request.args}
    if request.is_malformed:
        fields["arguments"] = {}
        fields["extra"] = {"malformed_arguments": request.args}
    fields["tool_call_id"] = call_id
    return fields


def _result_json(call_id: str, call: Call) -> _Json:
    if call.status != "ok":
        content = call.detail.partition("\n")[0]
    elif isinstance(call.result, str):
        content = call.result
    else:
        content = json.dumps(jsonable(call.result), ensure_ascii=False)
    extra = _without_none(status=call.status, fault=call.fault, detail=call.detail or None, seconds=call.seconds)
    return {"source_call_id": call_id, "content": content, "extra": extra}


def _step_json(number: int, step: _Step) -> _Json:
    tool_calls = []
    results = []
    for index, request in enumerate(step.requests, 1):
        call_id = f"call_{number}_{index}"
        tool_calls.append(_request_json(call_id, request))
        if request.call:
            results.append(_result_json(call_id, request.call))

    turn = step.model_turn
    fields = _without_none(step_id=number, source=step.source, timestamp=step.timestamp)
    if turn and turn.model:
        fields["model_name"] = turn.model
    fields["message"] = step.message
    if tool_calls:
        fields["tool_calls"] = tool_calls
    if turn:
        fields["metrics"] = {"prompt_tokens": turn.input_tokens, "completion_tokens": turn.output_tokens}
        fields["llm_call_count"] = 1
        fields["extra"] = _without_none(seconds=turn.seconds, error=turn.error or None, fault=turn.fault)
    if results:
        fields["observation"] = {"results": results}
    return fields


def _agent_model(trial: Trial) -> str | None:
    for model_turn in trial.turns:
        if model_turn.by == "agent" and model_turn.model:
            return model_turn.model
    return None


def _trajectory(report: Report, trial: Trial) -> _Json:
    steps = _steps(trial)
    metrics = {"total_steps": len(steps)}
    if trial.usage.calls:
        metrics["total_prompt_tokens"] = trial.usage.input_tokens
        metrics["total_completion_tokens"] = trial.usage.output_tokens

    name = f"{report.run}/{trial.scenario}/{trial.agent}/{trial.number}"
    trajectory = {
        "schema_version": "ATIF-v1.8",
        "session_id": name,
        "trajectory_id": name,
        "agent": _without_none(name=trial.agent, version="unknown", model_name=_agent_model(trial)),
        "steps": [_step_json(number, step) for number, step in enumerate(steps, 1)],
        "final_metrics": metrics,
    }
    if not report.state_verified:
        trajectory["notes"] = UNVERIFIED
    grading = trial.model_dump(mode="json", include=_GRADING_FIELDS)
    trajectory["extra"] = {"orch": {"run": report.run, "state_verified": report.state_verified, **grading}}
    return trajectory


class Atif(Reporter):
    """Each trial as an ATIF trajectory, in JSON Lines."""

    id = "atif"

    def finish(self, report: Report) -> None:
        for trial in report.trials:
            self.stream.write(json.dumps(jsonable(_trajectory(report, trial))) + "\n")
