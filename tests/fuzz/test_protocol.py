"""The stream between the core and a sandbox, and the messages on its channels."""

import queue
from contextlib import suppress
from itertools import pairwise
from types import SimpleNamespace

import pytest
from fuzz_support import TEXT, examples
from hypothesis import given
from hypothesis import strategies as st
from support import Repo

from orchestrator import WorldUnavailable
from orchestrator.sandbox.channel import Channel
from orchestrator.sandbox.link import Link
from orchestrator.worker import wire

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT | st.binary(max_size=9)
KEYS = st.sampled_from(["result", "error", "exit", "log", "route", "op"]) | TEXT
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=4
)
STRAY = st.sampled_from([b"\n", b"{}\n", b'{"result": "done"}\n', b"a log line\n", b"0"]) | st.binary(
    min_size=1, max_size=30
)


def chunks(data, stream):
    cuts = data.draw(st.lists(st.integers(0, len(stream)), max_size=6))
    return [stream[start:end] for start, end in pairwise([0, *sorted(cuts), len(stream)])]


def read_all(pieces, then_ends):
    """The messages that a channel gives as the pieces come, and the channel."""
    channel, found = Channel(1, lambda *_: None), []
    for kind, piece in [*((wire.DATA, piece) for piece in pieces), *[(wire.END, b"")] * then_ends]:
        channel.deliver(kind, piece)
        with suppress(TimeoutError):
            while line := channel.read_line(0):
                found.append(wire.decode(line))
    return found, channel


@examples(50)
@given(st.data(), st.lists(st.tuples(st.integers(0, wire.ACK), st.integers(0, 2**32 - 1), st.binary()), max_size=4))
def test_frames_come_back_however_the_stream_is_chunked(data, frames):
    reader, stream = wire.Frames(), b"".join(wire.frame(*frame) for frame in frames)
    assert [frame for chunk in chunks(data, stream) for frame in reader.feed(chunk)] == frames


@examples(50)
@given(st.data(), st.lists(VALUES, min_size=1, max_size=3))
def test_messages_come_back_however_they_are_chunked_and_a_cut_one_never_does(data, values):
    stream = b"".join(map(wire.encode, values))
    assert read_all(chunks(data, stream), True)[0] == values
    cut = data.draw(st.integers(1, len(wire.encode(values[-1]))))
    assert read_all(chunks(data, stream[:-cut]), True)[0] == values[:-1]


@examples(80)
@given(st.data(), st.lists(VALUES, min_size=1, max_size=3), STRAY)
def test_stray_bytes_never_become_a_message(data, values, stray):
    stream = b"".join(map(wire.encode, values))
    at = data.draw(st.integers(0, len(stream)))
    found, channel = read_all(chunks(data, stream[:at] + stray + stream[at:]), False)
    assert found == values[: len(found)]
    # Digits within a seal can make its length a larger one, which is then waited for.
    assert found == values or channel.ended or set(stray) <= set(b"0123456789abcdef")


@pytest.mark.parametrize("start", [b"x", b"ffffffff"])
def test_what_cannot_be_a_message_is_not_waited_for(start):
    assert "not a message" in read_all([start], False)[1].ended.log


class Scripted:
    """A sandbox's end of the stream. It answers two requests, and the third with the given bytes and its end."""

    def __init__(self, answer):
        self._answer, self._coming, self._writes = answer, queue.SimpleQueue(), 0
        self.read, self.diagnosis, self.closed = self._coming.get, str, False

    def write(self, data):
        self._writes += 1
        if self._writes in (2, 3):  # the first is the bundle
            self._coming.put(wire.frame(wire.REPLY, wire.HEADER.unpack_from(data)[1], wire.encode({"result": None})))
        elif self._writes == 4:
            self._coming.put(self._answer)
            self._coming.put(b"")

    def close(self):
        self.closed = True


def linked(answer):
    """With channel 3 open. The next request is number 5."""
    link = Link(SimpleNamespace(stream=Scripted(answer), layout=None, files={}, settings={}))
    return link, link.open_channel("connect")


PAYLOADS = VALUES.map(wire.encode) | STRAY
FRAMES = st.builds(wire.frame, st.integers(0, 8), st.sampled_from([2, 3, 5]), PAYLOADS)
OVERSIZED = st.builds(wire.HEADER.pack, st.integers(0, 6), st.just(5), st.integers(wire.MAX_FRAME + 1, 2**32 - 1))
WRONG_REPLIES = st.builds(wire.frame, st.just(wire.REPLY), st.just(5), PAYLOADS)


@examples(50)
@given(st.lists(WRONG_REPLIES | FRAMES | OVERSIZED | STRAY, min_size=1, max_size=3))
def test_whatever_a_sandbox_sends_a_request_gets_its_own_reply_or_a_clean_error(pieces):
    link, channel = linked(b"".join(pieces))
    with suppress(WorldUnavailable):
        result = link.request("ping")
        reply = {} if result == b"" and wire.encode({}) in b"".join(pieces) else {"result": result}
        assert wire.frame(wire.REPLY, 5, wire.encode(reply)) in pieces
    assert channel.wait_closed(30)


def test_a_sandbox_that_ignores_the_window_is_ended():
    link, _ = linked(wire.frame(wire.DATA, 3, bytes(wire.WINDOW)) * 9)
    with pytest.raises(WorldUnavailable, match="makes no sense"):
        link.request("ping")
    link._reader.join()
    assert link._stream.closed


@examples(3)
@given(st.builds(wire.frame, st.just(wire.REQUEST), st.just(9), PAYLOADS) | OVERSIZED | st.just(b"not a frame"))
def test_a_supervisor_that_is_sent_nonsense_stops_and_says_so(plain, nonsense):
    with pytest.raises(WorldUnavailable, match="the sandbox has stopped: "), plain.lease() as world:
        link = world._lease.slot.link
        link._write(nonsense)
        link.request("ping")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("plain"))
    repo.write("tools.py", CARELESS_TOOL)
    repo.contract(worlds={"db": {"kind": "sqlite"}}, tools={"scribble": "tools:scribble"})
    with repo.project() as project:
        yield project


CARELESS_TOOL = """
import os

def scribble(data):
    os.write(3, bytes.fromhex(data))
"""


@examples(5)
@given(STRAY.filter(lambda stray: stray.strip(b"0123456789abcdef")))
def test_a_tool_that_writes_to_the_workers_descriptor_has_crashed(plain, stray):
    with plain.lease() as world:
        call = world.call("scribble", data=stray.hex())
    assert (call.status, "wrote to a descriptor that is orch's" in call.detail) == ("crashed", True)


CARELESS_AGENTS = """
import os
from library import agent, tools

def logs(message):
    reply = agent.run(message)
    os.write(3, b'{"result": "Done."}\\n')
    return reply

def floods(message):
    while True:
        os.write(3, b"x" * 65536)

def closes(message):
    reply = agent.run(message)
    os.closerange(3, 256)
    os.pipe()
    return reply

def garbles_the_recorder(message):
    tools.find_book(10)
    for fd in os.listdir("/dev/fd"):
        if os.path.realpath(f"/dev/fd/{fd}").endswith(".up"):
            os.write(int(fd), b"a log line\\n")
    return agent.run(message)
"""


def test_an_agent_that_misuses_a_descriptor_fails_at_once_with_the_cause(library):
    causes = {"logs": "wrote to a", "floods": "wrote to a", "closes": "closed descriptor 3"}
    causes["garbles_the_recorder"] = "not a whole message"
    library.agents(CARELESS_AGENTS, *causes)
    trials = library.trials()
    assert {one.agent: (one.verdict, causes[one.agent] in one.reason or one.reason) for one in trials} == dict.fromkeys(
        causes, ("failed", True)
    )
