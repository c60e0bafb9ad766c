"""`${…}`, vars and cases."""

import re
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from orchestrator.contract.document import Place, read_yaml
from orchestrator.contract.scope import Scope
from orchestrator.errors import InputError
from orchestrator.formats.quoting import as_shell, as_sql
from orchestrator.project.workspace import Workspace

AWKWARD = ["O'Neil", 'a "b"  c', "$(echo ran) `echo ran` $HOME", "one\necho two", "back\\", "-- */ ;", ""]


def expand(text, quote=None, **values):
    return Scope(datetime(2024, 3, 1, 9, 30, tzinfo=UTC), values).expand(text, Place(Path("a.yaml")), quote=quote)


def scenarios(repo):
    return Workspace(repo.path, None).scenarios([], [])


@pytest.mark.parametrize("value", [7, 1.5, True, None, "007", [1], {"a": 1}])
def test_a_value_that_is_only_a_reference_keeps_its_type(value):
    assert repr(expand("${v}", v=value)) == repr(value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${today}", "2024-03-01"),
        ("${today-1d}", "2024-02-29"),
        ("${ today + 1w - 2d }", "2024-03-06"),
        ("${now-90m}", "2024-03-01 08:00:00"),
        ("$${order} costs $5", "${order} costs $5"),
        ("${order.lines[0].sku}/${order.lines.-1.sku}", "a/b"),
        ("${answer.id}", 4),
        ("<${again}>", "<${today}>"),
    ],
)
def test_dates_paths_and_escapes_are_expanded_once(text, expected):
    assert expand(text, order={"lines": [{"sku": "a"}, {"sku": "b"}]}, answer='{"id": 4}', again="${today}") == expected


def test_a_field_that_a_result_lacks_gives_the_nearest():
    with pytest.raises(InputError, match=r"Did you mean total\?"):
        expand("${order.totl}", order={"total": 1})


@pytest.mark.parametrize("sql", ["SELECT ${v}", "SELECT '${v}'", "-- it's ${v}\nSELECT /* ${v} */ ${v}"])
def test_text_stays_text_in_sql(sql):
    with closing(sqlite3.connect(":memory:")) as db:
        assert [db.execute(expand(sql, as_sql, v=text)).fetchone()[0] for text in AWKWARD] == AWKWARD


def test_numbers_and_lists_stay_values_in_sql():
    assert expand("1-${n} IN (${all})", as_sql, n=-2, all=[3, "a"]) == "1- -2 IN (3, 'a')"


@pytest.mark.parametrize(
    "command",
    [
        "printf %s ${v}",
        "printf %s '${v}'",
        'printf %s "${v}"',
        "# it's ${v}\nprintf %s ${v}",
        'printf %s "$(printf %s ${v})"',
        'printf %s "$(printf %s "${v}")"',
        ": '\\' \"a #'\" \\' a#b; printf %s ${v}",
    ],
)
def test_text_stays_text_in_a_shell_command(command):
    printed = [subprocess.check_output(expand(command, as_shell, v=text), shell=True, text=True) for text in AWKWARD]
    assert printed == AWKWARD


def test_text_stays_text_in_a_pattern(library):
    library.scenario(vars={"price": "1.5 (net)"}, checks=[{"reply": {"matches": "^${price}$"}}])
    pattern = scenarios(library)[0].file.checks[0].preview.reply.matches
    assert re.search(pattern, "1.5 (net)") and not re.search(pattern, "125 net")


def test_scalars_keep_what_was_written(repo):
    values = read_yaml(repo.write("a.yaml", "[007, +4930, 2026-01-31, 120.00, no, 1_000, 1__0, 12:30, !!float '']"))
    assert list(map(str, values)) == ["007", "+4930", "2026-01-31", "120.00", "no", "1000", "1__0", "12:30", ""]


def test_merged_keys_keep_their_order(repo):
    merged = read_yaml(repo.write("a.yaml", "a: &a {q: 1, w: 1, e: 1, r: 1, t: 1}\nb: {<<: *a, w: 2}"))["b"]
    assert list(merged.items()) == [("q", 1), ("w", 2), ("e", 1), ("r", 1), ("t", 1)]


def test_a_case_overrides_the_scenario_which_overrides_the_contract(library):
    library.contract(vars={"a": 1, "b": 1, "c": 1})
    library.scenario(instruction="${a}${b}${c}.", vars={"b": 2, "c": 2}, cases=[{"c": 3}, {}])
    assert {one.name: one.file.instruction.preview for one in scenarios(library)} == {
        "lend[1]": ["123."],
        "lend[2]": ["122."],
    }


def test_a_default_follows_the_var_that_it_is_made_of(library):
    library.contract(vars={"id": 1, "card": "C-${id}", "desk": "D-${id}"})
    library.scenario(instruction="${card} ${desk} ${line}", vars={"desk": "front", "id": 2, "line": "<${card}>"})
    assert scenarios(library)[0].file.instruction.preview == ["C-2 front <C-2>"]


def test_cases_are_read_as_a_spreadsheet_saves_them(library):
    sheet = "Loans;;;\r\n\r\nName;Book ID;Fee;Note\r\nfirst;10;1\u00a0234,50;007\r\nTRUE;11;0,5;${x}\r\n"
    library.write("scenarios/cases.csv", sheet.encode("utf-16"))
    args = {"book_id": "${book_id}", "fee": "${fee}", "note": "${note}"}
    library.scenario(cases="cases.csv", solution=[{"call": "lend_book", "args": args}])
    assert {one.name: one.file.solution[0].preview.args for one in scenarios(library)} == {
        "lend[first]": {"book_id": 10, "fee": 1234.5, "note": "007"},
        "lend[true]": {"book_id": 11, "fee": 0.5, "note": "${x}"},
    }
