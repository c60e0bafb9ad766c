import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from orchestrator.net import sse
from orchestrator.net.sse import Event

STREAM = ": alive\n\nevent: delta\ndata: a\ndata:  b\nid: 7\n\ndata:é\u2028\n\ndata\n\ndata: last"
EVENTS = [Event("delta", "a\n b"), Event("", "é\u2028"), Event("", ""), Event("", "last")]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [1, 2, 3, 5, 1000])
def test_events_are_the_same_however_lines_end_and_chunks_fall(ending, size):
    stream = STREAM.replace("\n", ending).encode()
    blocks = list(sse.split(stream[start : start + size] for start in range(0, len(stream), size)))
    assert [event for event in map(sse.decode, blocks) if event] == EVENTS
    assert b"".join(blocks) == stream + b"\n\n"


def test_a_block_is_given_as_soon_as_it_is_whole():
    splitter = sse.Splitter()
    assert splitter.feed(b"data: 1\n") == []
    assert splitter.feed(b"\ndata: 2") == [b"data: 1\n\n"]


def test_a_byte_order_mark_does_not_hide_the_first_event():
    assert sse.parse(b"\xef\xbb\xbfdata: 1\n\n") == [Event("", "1")]


@given(st.text("abc_."), st.text(st.characters(codec="utf-8", exclude_characters="\r")))
@example("", "two\nlines")
def test_an_event_is_read_as_it_was_written(name, data):
    assert sse.parse(sse.encode(Event(name, data))) == [Event(name, data)]
