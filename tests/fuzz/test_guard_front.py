"""The guard's words and tree, without an engine."""

import sys
from contextlib import suppress

import pytest
from fuzz_support import MARKS, TEXT, examples
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.plugin import WorldQueryRejected, one_read

DIALECTS = st.sampled_from(["sqlite", "postgres", "mysql"])
WORDS = [
    "SELECT ",
    "WITH ",
    " FOR ",
    "UPDATE ",
    " INTO ",
    " AS ",
    "DELETE ",
    " FROM ",
    "x",
    "1",
    ",",
    "\0",
    "\ud800",
    "E'",
]
SOUP = st.lists(st.sampled_from(WORDS + MARKS), max_size=12).map("".join)


@examples(200)
@given(SOUP | SOUP.map("SELECT ".__add__) | st.sampled_from([None, 1, b"SELECT 1", ["SELECT 1"]]), DIALECTS)
def test_anything_is_rejected_or_comes_back_as_its_own_start(sql, dialect):
    try:
        read = one_read(sql, dialect)
    except WorldQueryRejected:
        return
    assert sql.encode().startswith(read.encode())
    assert one_read(read, dialect) == read


@examples(100)
@given(st.data(), DIALECTS, TEXT)
def test_a_read_stays_accepted_in_any_comments_quotes_and_case(data, dialect, text):
    text += "; DELETE FROM t FOR UPDATE"
    literal = "'" + (text.replace("\\", "\\\\") if dialect == "mysql" else text).replace("'", "''") + "'"
    quote = "`" if dialect == "mysql" else '"'
    note = "".join(letter for letter in text if letter not in "*\n\r")
    gap = st.sampled_from([" ", "\r\n", "\t", f"/* {note} */", f" -- {note}\n"])
    words = ["with", "c", "as", "(", "select", literal, ")", "select", "replace(a, b, c)", "as"]
    words += [quote + text.replace(quote, quote * 2) + quote, "from", "c"]
    sql = "".join(data.draw(gap) + data.draw(st.sampled_from([word, word.upper()])) for word in words)
    assert one_read(f"{sql};{data.draw(gap)}", dialect) == sql


def calls_for(sql, most):
    """Work is counted in calls, as time would differ from run to run."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1
        if calls > most:
            raise KeyboardInterrupt  # the guard takes any Exception for a statement that sqlglot cannot parse

    sys.setprofile(count)
    try:
        with suppress(WorldQueryRejected, KeyboardInterrupt):
            one_read(sql, "postgres")
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize(
    ("opening", "closing"),
    [("ARRAY[", "]"), ("date(", ")"), ("struct(", ")"), ("", " JOIN b"), ("(SELECT ", ")"), ("/*", "*/"), ("1 + ", "")],
)
def test_work_is_linear_in_the_length(opening, closing):
    one_read("SELECT replace(a, b, c)", "postgres")  # loads sqlglot
    sql = f"SELECT replace(a, b, c) FROM a, {opening * 24} b {closing * 24}"
    assert calls_for(sql, 20_000 * len(sql)) < 20_000 * len(sql)
