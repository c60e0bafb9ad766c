import json

import pytest

ARGS, TEXT, RESULT = {"book_id": 12}, '{"book_id": 12}', '{"loan": 7}'
USER, SAID = {"role": "user", "content": "Lend me 12"}, {"role": "assistant", "content": "Lent."}
FUNCTION = {"id": "c1", "type": "function", "function": {"name": "lend_book", "arguments": TEXT}}
CHAT = [{"role": "assistant", "tool_calls": [FUNCTION]}, {"role": "tool", "tool_call_id": "c1", "content": RESULT}]
ITEM = {"type": "function_call", "id": "fc", "call_id": "c1", "name": "lend_book", "arguments": TEXT}
OUTPUT = [
    ITEM,
    {"type": "function_call_output", "call_id": "c1", "output": RESULT},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Lent."}]},
]
USE = {"type": "tool_use", "id": "c1", "name": "lend_book", "input": ARGS}
USED = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": RESULT}]}
PLAIN = {"tool": "lend_book", "arguments": ARGS, "result": {"loan": 7}}
ID = {"toolCallId": "c1"}


def sse(*events):
    return 200, {"Content-Type": "text/event-stream"}, "".join(f"data: {json.dumps(one)}\n\n" for one in events)


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


SHAPES = {
    "openai": {"messages": [USER, *CHAT, SAID], "tools": [{"type": "function", "function": {"name": "unused"}}]},
    "bare messages": [USER, *CHAT, SAID],
    "openai stream": sse(
        delta(tool_calls=[{"index": 0, "id": "c1", "function": {"name": "lend_book", "arguments": ""}}]),
        *(delta(tool_calls=[{"index": 0, "function": {"arguments": piece}}]) for piece in (TEXT[:5], TEXT[5:])),
        delta(**CHAT[1]),
        delta(content="Le"),
        delta(content="nt."),
    ),
    "responses": {"output": OUTPUT, "error": None, "tools": [{"type": "function", "name": "x", "parameters": {}}]},
    "responses stream": sse(
        {"type": "response.output_item.added", "item": {**ITEM, "arguments": ""}},
        {"type": "response.function_call_arguments.delta", "item_id": "fc", "delta": TEXT},
        {"type": "response.function_call_arguments.done", "item_id": "fc", "name": "lend_book", "arguments": TEXT},
        {"type": "response.output_item.done", "item": ITEM},
        {"type": "response.output_text.delta", "delta": "Lent."},
        {"type": "response.output_text.done", "text": "Lent."},
        {"type": "response.completed", "response": {"output": OUTPUT}},
    ),
    "anthropic": {
        "messages": [USER, {"role": "assistant", "content": [USE]}, {"role": "user", "content": [USED]}, SAID]
    },
    "anthropic stream": sse(
        {"type": "content_block_start", "index": 0, "content_block": {**USE, "input": {}}},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": piece}}
            for piece in ("", TEXT[:5], TEXT[5:])
        ),
        {"type": "content_block_start", "index": 1, "content_block": USED},
        {"type": "content_block_delta", "index": 2, "delta": {"type": "text_delta", "text": "Lent."}},
    ),
    "vapi": {"input": "Lend me 12", "messages": [USER], "output": [*CHAT, SAID]},
    "retell": {
        "messages": [
            {"role": "tool_call_invocation", "tool_call_id": "c1", "name": "lend_book", "arguments": TEXT},
            {"role": "tool_call_result", "tool_call_id": "c1", "content": RESULT},
            {"role": "agent", "content": "Lent."},
        ]
    },
    "ag-ui": sse(
        {"type": "TOOL_CALL_START", **ID, "toolCallName": "lend_book"},
        *({"type": "TOOL_CALL_ARGS", **ID, "delta": piece} for piece in (TEXT[:5], TEXT[5:])),
        {"type": "TOOL_CALL_END", **ID},
        {"type": "TOOL_CALL_RESULT", **ID, "content": RESULT},
        {"type": "TEXT_MESSAGE_CONTENT", "delta": "Lent."},
        {"type": "MESSAGES_SNAPSHOT", "messages": [USER, *CHAT, SAID]},
    ),
    "ag-ui chunks": sse(
        {"type": "RAW", "event": {"event": "on_tool_start", "name": "lend_book", "data": {"input": ARGS}}},
        {"type": "TOOL_CALL_CHUNK", **ID, "toolCallName": "lend_book", "delta": TEXT[:5]},
        {"type": "TOOL_CALL_CHUNK", "delta": TEXT[5:]},
        {"type": "TOOL_CALL_RESULT", **ID, "content": RESULT},
        {"type": "TEXT_MESSAGE_CHUNK", "delta": "Lent."},
    ),
    "vercel": sse(
        {"type": "tool-input-start", **ID, "toolName": "lend_book"},
        {"type": "tool-input-delta", **ID, "inputTextDelta": TEXT},
        {"type": "tool-input-available", **ID, "toolName": "lend_book", "input": ARGS},
        {"type": "tool-output-available", **ID, "output": {"loan": 7}},
        {"type": "text-delta", "delta": "Lent."},
    ),
    "vercel parts": {
        "text": "Lent.",
        "parts": [{"type": "tool-lend_book", **ID, "state": "output-available", "input": ARGS, "output": RESULT}],
    },
    "vercel 4": (
        200,
        {"Content-Type": "text/plain"},
        f'9:{{"toolCallId":"c1","toolName":"lend_book","args":{TEXT}}}\n'
        f'a:{{"toolCallId":"c1","result":{RESULT}}}\n0:"Lent."\nd:{{"finishReason":"stop"}}\n',
    ),
    "langchain": {
        "messages": [
            {"type": "human", "content": "Lend me 12"},
            {
                "type": "ai",
                "additional_kwargs": {"tool_calls": [FUNCTION]},
                "tool_calls": [{"name": "lend_book", "args": ARGS, "id": "c1", "type": "tool_call"}],
            },
            {"type": "tool", "name": "lend_book", "tool_call_id": "c1", "content": RESULT, "status": "success"},
            {"type": "ai", "content": "Lent.", "tool_calls": []},
        ]
    },
    "langchain stream": sse(
        {"type": "AIMessageChunk", "tool_call_chunks": [{"name": "lend_book", "args": "", "id": "c1", "index": 0}]},
        {"type": "AIMessageChunk", "tool_call_chunks": [{"name": None, "args": TEXT, "id": None, "index": 0}]},
        {"type": "tool", "name": "lend_book", "tool_call_id": "c1", "content": RESULT},
        {"type": "AIMessageChunk", "content": "Lent."},
    ),
    "plain": {"reply": "Lent.", "user": {"name": "Ada"}, "steps": [PLAIN]},
    "plain stream": sse(PLAIN, {"token": "Lent."}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_call_and_the_reply_are_read_from(desk, shape):
    desk.server.answer = SHAPES[shape]
    trial = desk.trial()
    assert [(one.tool, one.args, one.status, one.result) for one in trial.calls] == [
        ("lend_book", ARGS, "ok", {"loan": 7})
    ]
    assert (trial.reply, trial.verdict) == ("Lent.", "passed")


@pytest.mark.parametrize(
    "answer",
    [
        {"reply": "No.", "calls": [{**PLAIN, "result": {"error": "out"}}]},
        {"reply": "No.", "content": [USE, {**USED, "is_error": True}]},
        sse({"type": "tool-call", **ID, "toolName": "x", "input": {}}, {"type": "tool-output-error", **ID}),
        sse({**PLAIN, "result": None, "error": "out"}, {"token": "No."}),
    ],
)
def test_a_result_that_says_no_is_a_refusal_and_no_crash(desk, answer):
    desk.server.answer = answer
    trial = desk.trial()
    assert [one.status for one in trial.calls] == ["refused"] and trial.stopped != "crash"


AGAIN = {"role": "user", "content": "Thanks"}


@pytest.mark.parametrize(
    ("first", "second", "turns"),
    [
        ([USER, *CHAT, SAID], [USER, *CHAT, SAID, AGAIN, SAID], [1]),
        ([*CHAT, SAID], [*CHAT, SAID, SAID], [1]),
        ([PLAIN], [PLAIN, {"tool": "find_book", "args": {}}], [1, 2]),
        ([USER, *CHAT, SAID], [USER, *CHAT, SAID, AGAIN, *CHAT, SAID], [1, 2]),
        ([PLAIN, PLAIN], [], [1, 1]),
    ],
)
def test_an_echo_counts_once_and_a_repeat_twice(desk, first, second, turns):
    answers = iter([first, second])
    desk.server.answer = lambda _: {"reply": "Lent.", "messages": next(answers)}
    desk.scenario(instruction=["Lend me 12", "Thanks"])
    assert [call.turn for call in desk.trial().calls] == turns


def test_tool_events_says_where_the_calls_are(desk):
    desk.server.answer = {"reply": "Lent.", "planned": [PLAIN], "debug": {"did": [{"name": "find_book"}]}}
    desk.deploy(tool_events="debug.did")
    assert [call.tool for call in desk.trial().calls] == ["find_book"]


ASKED = {"type": "tool-input-available", **ID, "toolName": "lend_book", "input": ARGS}
PART = {"type": "tool-lend_book", **ID, "input": ARGS}
APPROVAL = {"type": "mcp_approval_request", "id": "r1", "name": "lend_book", "arguments": TEXT}


@pytest.mark.parametrize(
    ("answer", "statuses"),
    [
        (sse(ASKED, {"type": "tool-approval-request", **ID, "approvalId": "a"}), []),
        ({"text": "May I?", "parts": [{**PART, "state": "approval-requested"}]}, []),
        ({"output": [APPROVAL]}, []),
        (sse(ASKED, {"type": "tool-output-denied", **ID}), ["refused"]),
        ({"text": "No.", "parts": [{**PART, "state": "output-denied"}]}, ["refused"]),
        (
            sse(
                ASKED,
                {"type": "tool-output-available", **ID, "output": "working", "preliminary": True},
                {"type": "tool-output-error", **ID, "errorText": "out"},
            ),
            ["refused"],
        ),
    ],
)
def test_a_call_that_awaits_approval_was_denied_or_failed_in_the_end_does_not_pass(desk, answer, statuses):
    desk.deploy(tool_events=True)
    desk.server.answer = answer
    trial = desk.trial()
    assert ([one.status for one in trial.calls], trial.verdict) == (statuses, "failed")


@pytest.mark.parametrize(
    ("messages", "reply"),
    [([*CHAT, SAID, {"role": "node_transition"}], "Lent."), ([USER, *CHAT], ""), ([SAID, USER], "")],
)
def test_the_reply_is_never_the_users_message_or_the_tool_events(desk, messages, reply):
    desk.server.answer = {"messages": messages}
    assert desk.trial().reply == reply


@pytest.mark.parametrize(("cause", "verdict"), [("overloaded_error", "error"), ("key_error", "failed")])
def test_a_busy_provider_in_a_stream_is_not_the_agents_fault(desk, cause, verdict):
    desk.server.answer = sse({"type": "error", "error": {"type": cause}})
    assert desk.trial().verdict == verdict
