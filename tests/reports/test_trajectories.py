import base64
import json
import subprocess
import sys

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from support import require
from uv import find_uv_bin

from orchestrator.plugin import Trial
from orchestrator.records.results import ModelCall
from orchestrator.report.atif import Atif
from orchestrator.report.otel import Otel

CONVENTIONS = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}


@pytest.fixture
def harbors_trajectory(tmp_path, monkeypatch):
    """Harbor defines ATIF. It needs a later Python and much else, but its trajectory models need only pydantic."""
    command = [find_uv_bin(), "pip", "install", "--no-deps", "--python", sys.executable, "--python-version", "3.12"]
    done = subprocess.run([*command, "--target", tmp_path, "harbor==0.26.0"], capture_output=True, text=True)
    require(done.returncode == 0, f"Harbor, from a package index: {done.stderr}")
    monkeypatch.syspath_prepend(tmp_path)
    from harbor.models.trajectories import Trajectory

    return Trajectory


def test_harbor_reads_each_trial_as_a_trajectory(marked_up, written, harbors_trajectory):
    marked_up.trials.append(Trial(scenario="lend", agent="asks", number=3, verdict="error", reason="no sandbox"))
    marked_up.trials[1].turns[0].calls.insert(0, ModelCall(tool="lend_book", args="{not json"))
    lines = written(Atif, marked_up).splitlines()
    asked, slipped, direct, _, unstarted = map(harbors_trajectory.model_validate_json, lines)

    assert [step.source for step in asked.steps] == ["system", "user", "agent", "agent"]
    (call,), (result,) = asked.steps[2].tool_calls, asked.steps[2].observation.results
    assert (call.function_name, call.arguments["days"], result.source_call_id) == ("lend_book", 7, call.tool_call_id)
    assert (asked.agent.model_name, asked.steps[-1].message) == ("small", "Tides is yours for 7 days.")
    assert [one.source_call_id for one in slipped.steps[2].observation.results] == ["call_3_2"]
    assert (direct.steps[1].tool_calls[0].arguments["days"], direct.extra["orch"]["verdict"]) == (9, "failed")
    assert unstarted.steps[0].message == "no sandbox"


def spans_in(text):
    """OTLP's JSON is protobuf's, but for ids, which are in hex."""
    document = json.loads(text)
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for key in {"traceId", "spanId", "parentSpanId"} & {*span}:
            span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    return list(ParseDict(document, ExportTraceServiceRequest()).resource_spans[0].scope_spans[0].spans)


def test_opentelemetry_reads_each_trial_as_a_trace(marked_up, written, monkeypatch):
    assert "days" not in written(Otel, marked_up).replace("SELECT days", "")
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    spans = spans_in(written(Otel, marked_up))

    root, *children = [span for span in spans if span.trace_id == spans[0].trace_id]
    assert [span.name for span in children] == ["chat small", "execute_tool lend_book", "chat small"]
    assert (root.name, len(root.trace_id), len({span.span_id for span in spans})) == (
        "invoke_agent asks",
        16,
        len(spans),
    )
    for span in children:
        assert span.parent_span_id == root.span_id
        assert (
            root.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano <= root.end_time_unix_nano
        )
    fields = {one.key: one.value.string_value for one in children[1].attributes}
    assert json.loads(fields["gen_ai.tool.call.arguments"])["days"] == 7
    assert [span.status.code for span in spans if not span.parent_span_id] == [0, 0, 2, 2]
    keys = {one.key for span in spans for part in (span, *span.events) for one in part.attributes}
    assert {key for key in keys if not key.startswith("orch.")} - CONVENTIONS == {"error.type"}
