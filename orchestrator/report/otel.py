"""OpenTelemetry spans by the GenAI conventions, as one OTLP/JSON request. Each trial is a trace."""

import hashlib
import json
import os
from collections.abc import Iterator
from typing import Any

from orchestrator.plugin import Call, Report, Reporter, Trial
from orchestrator.records.results import CheckResult, ModelTurn
from orchestrator.values import jsonable

_CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_KIND_INTERNAL = 1
_KIND_CLIENT = 3
_STATUS_ERROR = 2
_ROOT_SPAN = 0

_Json = dict[str, Any]


def _typed_value(value: Any) -> _Json:
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"stringValue": jsonable(value)}


def _attributes(fields: _Json) -> list[_Json]:
    return [{"key": key, "value": _typed_value(value)} for key, value in fields.items() if value not in (None, "")]


def _json_text(value: Any) -> str:
    return json.dumps(jsonable(value), ensure_ascii=False)


def _messages(role: str, texts: list[str], **fields: str) -> str:
    return _json_text([{"role": role, "parts": [{"type": "text", "content": text}], **fields} for text in texts])


class _Trace:
    """One trial's spans: a root for the agent, and a child for each call of a tool or a model."""

    def __init__(self, report: Report, trial: Trial, with_content: bool) -> None:
        self._trial = trial
        self._with_content = with_content
        self._state_verified = report.state_verified
        started = trial.started or report.started
        self._start_nanoseconds = round(started.timestamp() * 1e6) * 1000 if started else 0
        # The ids are not random, so that a trial that is exported twice is still one trace.
        self._id_seed = ascii((report.run, trial.key, self._start_nanoseconds))

    def spans(self) -> Iterator[_Json]:
        events: list[ModelTurn | Call] = [*self._trial.turns, *self._trial.calls]
        ends = [event.started + event.seconds for event in events]
        yield self._agent_span(seconds=max([self._trial.seconds, *ends]))
        for index, event in enumerate(sorted(events, key=lambda event: event.started), 1):
            if isinstance(event, Call):
                yield self._tool_span(index, event)
            else:
                yield self._chat_span(index, event)

    def _agent_span(self, seconds: float) -> _Json:
        trial = self._trial
        fields: _Json = {
            "gen_ai.agent.name": trial.agent,
            "gen_ai.usage.input_tokens": trial.usage.input_tokens or None,
            "gen_ai.usage.output_tokens": trial.usage.output_tokens or None,
            "error.type": None if trial.verdict == "passed" else trial.verdict,
            "orch.scenario": trial.scenario,
            "orch.trial": trial.number,
            "orch.verdict": trial.verdict,
            "orch.state_verified": self._state_verified,
            "orch.fault": trial.overlay,
            "orch.unstruck_faults": "; ".join(trial.unstruck_faults),
        }
        if self._with_content:
            fields["gen_ai.input.messages"] = _messages("user", trial.messages)
            fields["gen_ai.output.messages"] = _messages("assistant", trial.replies, finish_reason="stop")
            fields["orch.reason"] = trial.reason
        span = self._span(_ROOT_SPAN, "invoke_agent", trial.agent, 0.0, seconds, fields)
        span["events"] = [self._evaluation_event(check, seconds) for check in trial.checks]
        return span

    def _evaluation_event(self, check: CheckResult, seconds: float) -> _Json:
        fields = {"gen_ai.evaluation.name": check.name, "gen_ai.evaluation.score.label": check.status}
        if self._with_content:
            fields["gen_ai.evaluation.explanation"] = check.detail
        return {
            "name": "gen_ai.evaluation.result",
            "timeUnixNano": self._time(seconds),
            "attributes": _attributes(fields),
        }

    def _tool_span(self, index: int, call: Call) -> _Json:
        fields = {
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.type": "function",
            "error.type": None if call.status == "ok" else call.status,
            "orch.fault": call.fault,
        }
        if self._with_content:
            fields["gen_ai.tool.call.arguments"] = _json_text(call.args)
            if call.status == "ok":
                fields["gen_ai.tool.call.result"] = _json_text(call.result)
        return self._span(index, "execute_tool", call.tool, call.started, call.seconds, fields)

    def _chat_span(self, index: int, turn: ModelTurn) -> _Json:
        error_type = None
        if turn.error:
            error_type = turn.fault or "_OTHER"
        fields = {
            "gen_ai.request.model": turn.model,
            "gen_ai.usage.input_tokens": turn.input_tokens,
            "gen_ai.usage.output_tokens": turn.output_tokens,
            "error.type": error_type,
            "orch.fault": turn.fault,
            "orch.speaker": turn.by,
        }
        return self._span(index, "chat", turn.model, turn.started, turn.seconds, fields)

    def _span(self, index: int, operation: str, subject: str, started: float, seconds: float, fields: _Json) -> _Json:
        ids = {"traceId": self._id("trace", 32), "spanId": self._id(index, 16)}
        if index != _ROOT_SPAN:
            ids["parentSpanId"] = self._id(_ROOT_SPAN, 16)
        status = {}
        if fields.get("error.type"):
            status["code"] = _STATUS_ERROR
        return {
            **ids,
            "name": jsonable(f"{operation} {subject}".strip()),
            "kind": _KIND_CLIENT if operation == "chat" else _KIND_INTERNAL,
            "startTimeUnixNano": self._time(started),
            "endTimeUnixNano": self._time(started + seconds),
            "attributes": _attributes({"gen_ai.operation.name": operation, **fields}),
            "status": status,
        }

    def _id(self, name: str | int, digits: int) -> str:
        return hashlib.sha256(f"{self._id_seed}{name}".encode()).hexdigest()[:digits]

    def _time(self, seconds: float) -> str:
        return str(self._start_nanoseconds + round(seconds * 1e9))


class Otel(Reporter):
    """Each trial as an OpenTelemetry trace, in OTLP/JSON."""

    id = "otel"

    def finish(self, report: Report) -> None:
        with_content = os.environ.get(_CAPTURE_VARIABLE, "").lower() in ("true", "span_only", "span_and_event")
        spans: list[_Json] = []
        for trial in report.trials:
            spans += _Trace(report, trial, with_content).spans()
        service = {"service.name": os.environ.get("OTEL_SERVICE_NAME") or "orch", "orch.run": report.run}
        scopes = [{"scope": {"name": "orch"}, "spans": spans}]
        request = {"resourceSpans": [{"resource": {"attributes": _attributes(service)}, "scopeSpans": scopes}]}
        self.stream.write(json.dumps(request, separators=(",", ":")) + "\n")
