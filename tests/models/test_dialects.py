"""A stream and a whole answer are two forms of one thing."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.models.events import decode_event, encode_event
from orchestrator.models.protocols import Answer, ChatCompletions, Messages, Responses, ToolCall

REQUEST = {"model": "any", "stream_options": {"include_usage": True}}
NAMES = st.text("abc_", min_size=1, max_size=6)
VALUES = st.recursive(st.none() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3), max_leaves=4)
ARGUMENTS = st.dictionaries(st.text(), VALUES, max_size=3).map(lambda args: json.dumps(args, ensure_ascii=False))
CALLS = st.lists(st.builds(ToolCall, NAMES, NAMES, ARGUMENTS), max_size=3)
ANSWERS = st.builds(Answer, NAMES, st.text(), CALLS, st.integers(0, 999), st.integers(0, 999))


@pytest.mark.parametrize("dialect", [ChatCompletions(), Responses(), Messages()], ids=lambda one: one.path)
@given(answer=ANSWERS)
def test_a_stream_assembles_to_the_answer_that_it_was_made_from_and_one_cut_short_to_none(dialect, answer):
    body = dialect.body(answer, REQUEST)
    events = [decode_event(encode_event(event)) for event in dialect.events(body, REQUEST)]

    assert dialect.answer(dialect.assemble(events)) == dialect.answer(body)
    assert replace(dialect.answer(body), id=answer.id) == answer
    end = next(index for index, event in enumerate(events) if dialect.is_last(event))
    assert dialect.assemble(events[:end]) is None
    begun = dialect.answer(dialect.so_far([one for one in events[:end] if not one[0].endswith(".done")]))
    assert (begun.text, begun.calls) == (answer.text, answer.calls)
