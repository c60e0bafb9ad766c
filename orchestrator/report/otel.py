"""OpenTelemetry spans by the GenAI conventions, as one OTLP/JSON request. Each trial is a trace."""

import hashlib
import json
import os
from collections.abc import Iterator
from typing import Any

from orchestrator.plugin import Call, Report, Reporter, Trial
from orchestrator.records.results import CheckResult, ModelTurn
from orchestrator.values import jsonable

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_INTERNAL, _CLIENT = 1, 3
_STATUS_ERROR = 2

_Fields = dict[str, Any]


def _value(value: Any) -> _Fields:
    if isinstance(value, bool):
        return {"boolValue": value}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": jsonable(value)}


def _attributes(fields: _Fields) -> list[_Fields]:
    return [{"key": key, "value": _value(value)} for key, value in fields.items() if value not in (None, "")]


def _json(value: Any) -> str:
    return json.dumps(jsonable(value), ensure_ascii=False)


def _messages(role: str, texts: list[str], **more: str) -> str:
    return _json([{"role": role, "parts": [{"type": "text", "content": text}], **more} for text in texts])


class _Trace:
    def __init__(self, report: Report, trial: Trial, content: bool) -> None:
        self._trial, self._content, self._state_verified = trial, content, report.state_verified
        start = trial.started or report.started
        self._start = round(start.timestamp() * 1e6) * 1000 if start else 0
        self._seed = ascii((report.run, trial.key, self._start))  # exported twice, it is still one trace

    def _id(self, what: object, digits: int) -> str:
        return hashlib.sha256(f"{self._seed}{what}".encode()).hexdigest()[:digits]

    def _time(self, seconds: float) -> str:
        return str(self._start + round(seconds * 1e9))

    def _span(self, index: int, operation: str, subject: str, times: tuple[float, float], fields: _Fields) -> _Fields:
        return {
            "traceId": self._id("trace", 32),
            "spanId": self._id(index, 16),
            **({"parentSpanId": self._id(0, 16)} if index else {}),
            "name": jsonable(f"{operation} {subject}".strip()),
            "kind": _CLIENT if operation == "chat" else _INTERNAL,
            "startTimeUnixNano": self._time(times[0]),
            "endTimeUnixNano": self._time(sum(times)),
            "attributes": _attributes({"gen_ai.operation.name": operation, **fields}),
            "status": {"code": _STATUS_ERROR} if fields.get("error.type") else {},
        }

    def _tool(self, index: int, call: Call) -> _Fields:
        fields = {
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.type": "function",
            "error.type": None if call.status == "ok" else call.status,
            "orch.fault": call.fault,
        }
        if self._content:
            fields["gen_ai.tool.call.arguments"] = _json(call.args)
            fields["gen_ai.tool.call.result"] = _json(call.result) if call.status == "ok" else None
        return self._span(index, "execute_tool", call.tool, (call.started, call.seconds), fields)

    def _chat(self, index: int, turn: ModelTurn) -> _Fields:
        fields = {
            "gen_ai.request.model": turn.model,
            "gen_ai.usage.input_tokens": turn.input_tokens,
            "gen_ai.usage.output_tokens": turn.output_tokens,
            "error.type": turn.fault or "_OTHER" if turn.error else None,
            "orch.fault": turn.fault,
            "orch.speaker": turn.by,
        }
        return self._span(index, "chat", turn.model, (turn.started, turn.seconds), fields)

    def _evaluation(self, check: CheckResult, seconds: float) -> _Fields:
        fields = {
            "gen_ai.evaluation.name": check.name,
            "gen_ai.evaluation.score.label": check.status,
            "gen_ai.evaluation.explanation": check.detail * self._content,
        }
        return {
            "name": "gen_ai.evaluation.result",
            "timeUnixNano": self._time(seconds),
            "attributes": _attributes(fields),
        }

    def spans(self) -> Iterator[_Fields]:
        trial = self._trial
        events: list[ModelTurn | Call] = [*trial.turns, *trial.calls]
        seconds = max([trial.seconds, *(one.started + one.seconds for one in events)])
        fields: _Fields = {
            "gen_ai.agent.name": trial.agent,
            "gen_ai.usage.input_tokens": trial.usage.input_tokens or None,
            "gen_ai.usage.output_tokens": trial.usage.output_tokens or None,
            "error.type": None if trial.verdict == "passed" else trial.verdict,
            "orch.scenario": trial.scenario,
            "orch.trial": trial.number,
            "orch.verdict": trial.verdict,
            "orch.state_verified": self._state_verified,
            "orch.fault": trial.overlay,
        }
        if self._content:
            fields["gen_ai.input.messages"] = _messages("user", trial.messages)
            fields["gen_ai.output.messages"] = _messages("assistant", trial.replies, finish_reason="stop")
            fields["orch.reason"] = trial.reason
        root = self._span(0, "invoke_agent", trial.agent, (0.0, seconds), fields)
        yield {**root, "events": [self._evaluation(check, seconds) for check in trial.checks]}
        for index, one in enumerate(sorted(events, key=lambda one: one.started), 1):
            yield self._tool(index, one) if isinstance(one, Call) else self._chat(index, one)


class Otel(Reporter):
    """Each trial as an OpenTelemetry trace, in OTLP/JSON."""

    id = "otel"

    def finish(self, report: Report) -> None:
        content = os.environ.get(_CAPTURE, "").lower() in ("true", "span_only", "span_and_event")
        spans = [span for trial in report.trials for span in _Trace(report, trial, content).spans()]
        service = {"service.name": os.environ.get("OTEL_SERVICE_NAME") or "orch", "orch.run": report.run}
        scopes = [{"scope": {"name": "orch"}, "spans": spans}]
        request = {"resourceSpans": [{"resource": {"attributes": _attributes(service)}, "scopeSpans": scopes}]}
        self.stream.write(json.dumps(request, separators=(",", ":")) + "\n")
