"""Each built-in protocol reads back what it writes: answers, streams and requests."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.models.events import decode_event, encode_event
from orchestrator.models.protocols import AnthropicMessages, OpenAIChat, OpenAIResponses
from orchestrator.plugin import ModelAnswer, ModelMessage, ModelPrompt, ModelRequest, ModelToolCall

REQUEST = ModelRequest("/", {"model": "any", "stream_options": {"include_usage": True}})
NAMES = st.text("abc_", min_size=1, max_size=6)
VALUES = st.recursive(st.none() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3), max_leaves=4)
ARGUMENTS = st.dictionaries(st.text(), VALUES, max_size=3).map(lambda args: json.dumps(args, ensure_ascii=False))
CALLS = st.lists(st.builds(ModelToolCall, NAMES, NAMES, ARGUMENTS), max_size=3)
ANSWERS = st.builds(ModelAnswer, NAMES, st.text(), CALLS, st.integers(0, 999), st.integers(0, 999))

each_protocol = pytest.mark.parametrize(
    "protocol", [OpenAIChat(), OpenAIResponses(), AnthropicMessages()], ids=lambda protocol: protocol.id
)


@each_protocol
@given(answer=ANSWERS)
def test_a_stream_joins_to_the_answer_that_it_was_made_from_and_one_cut_short_is_not_complete(protocol, answer):
    body = protocol.write_answer(answer, REQUEST)
    events = [decode_event(encode_event(event)) for event in protocol.split_answer(body, REQUEST)]

    assert protocol.is_complete(events)
    assert protocol.read_answer(protocol.join_events(events)) == protocol.read_answer(body)
    assert replace(protocol.read_answer(body), id=answer.id) == answer

    end = [protocol.ends_answer(event) for event in events].index(True)
    assert not protocol.is_complete(events[:end])
    pieces = [event for event in events[:end] if not event.name.endswith(".done")]
    so_far = protocol.read_answer(protocol.join_events(pieces))
    assert (so_far.text, so_far.calls) == (answer.text, answer.calls)


@each_protocol
def test_a_request_of_orchs_own_reads_back_as_the_prompt_that_it_was_written_from(protocol):
    messages = [
        ModelMessage("system", "Be brief."),
        ModelMessage("user", "Tides, please."),
        ModelMessage("assistant", calls=[ModelToolCall("call_1", "lend_book", '{"book_id": 10}')]),
        ModelMessage("tool", "lent", call_id="call_1"),
        ModelMessage("assistant", "It is yours."),
    ]
    tools = {"lend_book": {"type": "object"}}
    request = protocol.write_request("desk", ModelPrompt(messages, tools, {"lend_book": "Lend a book."}), 100)

    prompt = protocol.read_prompt(request)
    assert protocol.is_completion(request) and protocol.model_name(request) == "desk"
    assert (prompt.tools, "Lend a book." in json.dumps(request.body)) == (tools, True)
    for read, written in zip(prompt.messages, messages, strict=True):
        assert replace(read, calls=list(read.calls)) == replace(written, calls=list(written.calls))


def test_the_requests_of_the_user_and_the_judge_are_as_recordings_of_version_1_have_them():
    prompt = ModelPrompt([ModelMessage("system", "Judge."), ModelMessage("user", "A"), ModelMessage("assistant", "B")])
    messages = [{"role": "user", "content": "A"}, {"role": "assistant", "content": "B"}]

    chat = OpenAIChat().write_request("m", prompt, 2000)
    assert chat.path == "/v1/chat/completions"
    assert chat.body == {"model": "m", "messages": [{"role": "system", "content": "Judge."}, *messages]}
    anthropic = AnthropicMessages().write_request("m", prompt, 2000)
    assert anthropic.path == "/v1/messages"
    assert anthropic.body == {"model": "m", "max_tokens": 2000, "system": "Judge.", "messages": messages}


def test_a_models_reasoning_and_signatures_go_back_only_in_the_protocol_that_gave_them():
    def repeated(protocol, answer):
        message = ModelMessage("assistant", answer.text, answer.calls, extra=answer.extra)
        prompt = ModelPrompt([ModelMessage("system", "Go."), message])
        return protocol.write_request("m", prompt, 1).body["messages"][-1]

    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}, "extra_content": {"s": "x"}}
    signed = {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": [call]}
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "x"}, {"type": "text", "text": "Yes."}]
    from_chat = OpenAIChat().read_answer({"choices": [{"message": signed}]})
    from_anthropic = AnthropicMessages().read_answer({"content": blocks})

    assert repeated(OpenAIChat(), from_chat) == signed
    assert repeated(AnthropicMessages(), from_anthropic) == {"role": "assistant", "content": blocks}
    assert "Hm." not in json.dumps([repeated(OpenAIChat(), from_anthropic), repeated(AnthropicMessages(), from_chat)])
