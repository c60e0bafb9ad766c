"""Trajectories in the Agent Trajectory Interchange Format: one to a line, one for each trial."""

import json
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from orchestrator.plugin import Call, Report, Reporter, Trial
from orchestrator.records.results import ModelTurn
from orchestrator.values import jsonable

from .figures import UNVERIFIED

_Step = dict[str, Any]


def _present(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _at(trial: Trial, seconds: float) -> str | None:
    return (trial.started + timedelta(seconds=seconds)).isoformat() if trial.started else None


def _model_step(trial: Trial, turn: ModelTurn) -> _Step:
    asked = [
        {"function_name": call.tool, "arguments": call.args}
        if isinstance(call.args, dict)
        else {"function_name": call.tool, "arguments": {}, "extra": {"malformed_arguments": call.args}}
        for call in turn.calls
    ]
    return _present(
        source="agent",
        timestamp=_at(trial, turn.started),
        model_name=turn.model or None,
        message=turn.text,
        tool_calls=asked or None,
        metrics={"prompt_tokens": turn.input_tokens, "completion_tokens": turn.output_tokens},
        llm_call_count=1,
        extra=_present(seconds=turn.seconds, error=turn.error or None, fault=turn.fault),
    )


def _request_for(step: _Step, call: Call) -> dict[str, Any] | None:
    """A framework may add defaults to the arguments, so the name is enough if none match."""
    waiting = [
        one for one in step.get("tool_calls", ()) if one["function_name"] == call.tool and not {"ran", "extra"} & {*one}
    ]
    return next((one for one in waiting if one["arguments"] == call.args), waiting[0] if waiting else None)


def _turn_steps(trial: Trial, number: int) -> list[_Step]:
    """A call joins the model's step that asked for it. One that the agent's own code made has a step to itself."""
    turns = [turn for turn in trial.turns if turn.by == "agent" and turn.turn == number]
    events: list[ModelTurn | Call] = [*turns, *(call for call in trial.calls if call.turn == number)]
    steps: list[_Step] = []
    asking: _Step = {}
    for event in sorted(events, key=lambda one: one.started):
        if isinstance(event, ModelTurn):
            steps.append(asking := _model_step(trial, event))
        elif request := _request_for(asking, event):
            request["ran"] = event
        else:
            request = {"function_name": event.tool, "arguments": event.args, "ran": event}
            steps.append(
                _present(source="agent", timestamp=_at(trial, event.started), message="", tool_calls=[request])
            )
    for reply in trial.replies[number - 1 : number]:
        if not steps or steps[-1]["message"] != reply or "tool_calls" in steps[-1]:
            steps.append({"source": "agent", "message": reply})
    return steps


def _result(call_id: str, call: Call) -> dict[str, Any]:
    if call.status != "ok":
        content = call.detail.partition("\n")[0]
    else:
        content = call.result if isinstance(call.result, str) else json.dumps(jsonable(call.result), ensure_ascii=False)
    extra = _present(status=call.status, fault=call.fault, detail=call.detail or None, seconds=call.seconds)
    return {"source_call_id": call_id, "content": content, "extra": extra}


def _numbered(number: int, step: _Step) -> _Step:
    for index, request in enumerate(step.get("tool_calls", ()), 1):
        request["tool_call_id"] = call_id = f"call_{number}_{index}"
        if call := request.pop("ran", None):
            step.setdefault("observation", {"results": []})["results"].append(_result(call_id, call))
    return {"step_id": number, **step}


def _steps(trial: Trial) -> Iterator[_Step]:
    given: Any = next((turn.given for turn in trial.turns if turn.by == "agent"), [])
    for message in given if isinstance(given, list) else ():
        if isinstance(message, dict) and message.get("role") in ("system", "developer"):
            yield {"source": "system", "message": str(message.get("text", ""))}
    last = max([len(trial.replies), *(call.turn for call in trial.calls)])
    for number in range(1, max(last, min(len(trial.messages), len(trial.replies) + 1)) + 1):
        yield from ({"source": "user", "message": text} for text in trial.messages[number - 1 : number])
        yield from _turn_steps(trial, number)


def _trajectory(run: str, trial: Trial, state_verified: bool) -> dict[str, Any]:
    steps = list(_steps(trial)) or [{"source": "system", "message": trial.reason}]  # the format needs one
    name = "/".join(map(str, (run, *trial.key)))
    model = next((turn.model for turn in trial.turns if turn.by == "agent" and turn.model), None)
    tokens = {"total_prompt_tokens": trial.usage.input_tokens, "total_completion_tokens": trial.usage.output_tokens}
    graded = {"scenario", "number", "overlay", "verdict", "stopped", "reason", "checks", "outcomes", "changes"}
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": name,
        "trajectory_id": name,
        "agent": _present(name=trial.agent, version="unknown", model_name=model),
        "steps": [_numbered(number, step) for number, step in enumerate(steps, 1)],
        "final_metrics": {"total_steps": len(steps), **(tokens if trial.usage.calls else {})},
        **({} if state_verified else {"notes": UNVERIFIED}),
        "extra": {
            "orch": {"run": run, "state_verified": state_verified, **trial.model_dump(mode="json", include=graded)}
        },
    }


class Atif(Reporter):
    """Each trial as an ATIF trajectory, in JSON Lines."""

    id = "atif"

    def finish(self, report: Report) -> None:
        for trial in report.trials:
            self.stream.write(json.dumps(jsonable(_trajectory(report.run, trial, report.state_verified))) + "\n")
