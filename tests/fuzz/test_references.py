"""`${…}`: a value stays a value, wherever it stands."""

import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from fuzz_support import TEXT, examples
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.contract.document import Place
from orchestrator.contract.scope import Scope
from orchestrator.errors import InputError
from orchestrator.formats.quoting import as_backslashed_sql, as_pattern, as_shell, as_sql

NOW = datetime(2024, 3, 1, 9, 30, tzinfo=UTC)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | TEXT
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2), max_leaves=3
)
PIECES = [
    "${",
    "$${",
    "}",
    "${v}",
    "${v.",
    "v",
    ".",
    "[0]",
    "-1",
    "now",
    "today",
    "+",
    "999999w",
    "d",
    " ",
    "'",
    "$$",
    "\\",
]
QUOTES = st.sampled_from([None, as_sql, as_backslashed_sql, as_shell, as_pattern])


def expand(text, quote=None, **values):
    return Scope(NOW, values).expand(text, Place(Path("a.yaml")), quote=quote)


@examples(150)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), QUOTES, VALUES | st.sampled_from([{1: 2}, "\0"]))
def test_any_text_expands_or_is_an_error_that_names_the_file(text, quote, value):
    try:
        expand(text, quote, v=value)
    except InputError as error:
        assert "a.yaml" in str(error)


@examples(60)
@given(VALUES, TEXT, TEXT)
def test_types_are_kept_escapes_come_back_and_nothing_is_expanded_twice(value, text, other):
    assert repr(expand(["${v}"], v=value)[0]) == repr(value)
    assert expand(text.replace("${", "$${")) == text
    assert expand("<${v}${w}>", v=text, w=other) == f"<{text}{other}>"
    assert Scope(NOW, {"v": text}).with_vars({"w": "${v}"}, Place(Path("a.yaml"))).values["w"] == text


@examples(60)
@given(st.lists(st.tuples(st.integers(-999_999, 999_999), st.sampled_from("smhdw")), max_size=4))
def test_a_date_is_right_or_outside_the_calendar(moves):
    text, instant = "${now" + "".join(f"{amount:+}{unit}" for amount, unit in moves) + "}", NOW
    try:
        for amount, unit in moves:
            instant += timedelta(seconds=amount * {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}[unit])
    except OverflowError:
        with pytest.raises(InputError, match="outside the calendar"):
            expand(text)
    else:
        assert datetime.fromisoformat(expand(text) + "Z") == instant


EARLIER = ["", "'it''s', ", "/* it's ${v} */ ", "-- it's ${v}\n", '1 AS "it\'s", ']
SQL = {
    "sqlite": (as_sql, ["1 AS `it's`, ", "'\\', ", "/* db/*.sql */ "], []),
    "postgres": (as_sql, ["E'\\'', ", "$$it's$$, ", "/* /* */ it's */ ", "'\\', "], ["E'<${v}>'", "$q$<${v}>$q$"]),
    "mysql": (as_backslashed_sql, ["1 AS `it's`, ", "'\\'', ", "# it's ${v}\n", "1--1, "], ['"<${v}>"']),
}


@pytest.mark.parametrize("kind", SQL)
@examples(60)
@given(st.data(), TEXT)
def test_text_comes_back_from_sql(worlds, kind, data, text):
    quote, earlier, places = SQL[kind]
    before = "".join(data.draw(st.lists(st.sampled_from(EARLIER + earlier), max_size=2)))
    place = data.draw(st.sampled_from(["${v}", "'<${v}>'", *places]))
    [row] = worlds[kind].query(expand(f"SELECT {before}{place} AS v", quote, v=text))
    assert row["v"] == (f"<{text}>" if "<" in place else text)


@examples(20)
@given(TEXT)
def test_text_comes_back_from_a_block_of_postgres_code(worlds, text):
    script = "DROP TABLE IF EXISTS t; DO $b$ BEGIN CREATE TABLE t AS SELECT ${v}::text, '${v}' AS b; END $b$"
    worlds["postgres"].execute(expand(script, as_sql, v=text))
    assert worlds["postgres"].query("TABLE t") == [(text, text)]


SHELL_EARLIER = ["", "# it's ${v}\n", ": '\\' \"'\" \\' a#b; ", ": a\\ #b; ", ": <<'END'\nit's\nEND\n", ': `: "\'"`; ']
SHELL = ["${v}", "'${v}'", '"${v}"', "$UNSET${v}", '"$(printf %s ${v}.)"', '"`printf %s ${v}.`"', '"\\${v}"']


@examples(100)
@given(st.sampled_from(SHELL_EARLIER), st.sampled_from(SHELL), TEXT)
def test_text_comes_back_from_a_shell(tmp_path_factory, before, place, text):
    command = expand(f"{before}printf '<%s>' {place}", as_shell, v=text)
    # With no PATH and in a scratch folder, a value that did break out could do no harm.
    folder = tmp_path_factory.getbasetemp() / "shell"
    folder.mkdir(exist_ok=True)
    run = subprocess.run(
        ["/bin/sh", "-c", command], env={"PATH": "/nowhere"}, cwd=folder, input=b"", capture_output=True
    )
    backslash, dot = "\\" * ("\\" in place), "." * ("." in place)
    assert (run.stdout.decode(), run.stderr) == (f"<{backslash}{text}{dot}>", b"")


@examples(60)
@given(st.sampled_from(["${v}", "(?x) ${v} ", "(?:${v})", "^${v}\\Z"]), TEXT, TEXT)
def test_text_in_a_pattern_matches_itself_alone(pattern, text, other):
    pattern = expand(pattern, as_pattern, v=text)
    assert re.fullmatch(pattern, text)
    assert bool(re.fullmatch(pattern, other)) == (other == text)


@pytest.mark.parametrize(
    ("text", "quote", "value", "why"),
    [
        ("DO $$ BEGIN PERFORM ${v}; END $$", as_sql, "a$$b", "a tag of their own"),
        ("SELECT $$ ${v}$$", as_sql, "5$", "a tag of their own"),
        ("SELECT ${v}", as_sql, "a\0", "NUL"),
        ("echo ${v}", as_shell, "a\0", "NUL"),
        ("${v.name}", None, {1: 2}, "there is no name"),
    ],
)
def test_a_value_that_cannot_stand_at_its_place_is_an_error(text, quote, value, why):
    with pytest.raises(InputError, match=why):
        expand(text, quote, v=value)


def test_a_list_after_a_minus_starts_no_comment_and_infinity_is_no_column():
    assert expand("1-${v}", as_sql, v=[-2, float("inf")]) == "1- -2, 'inf'"
