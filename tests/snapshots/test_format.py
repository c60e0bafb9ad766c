"""The file gives back what was written, and chance and time are matched without a sandbox."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from manual_support import blocks
from support import FIXTURES

from orchestrator.errors import InputError
from orchestrator.grading.snapshots.files import Snapshot, read_snapshot, snapshot_text
from orchestrator.grading.snapshots.matching import departures
from orchestrator.grading.snapshots.naming import Namer
from orchestrator.grading.snapshots.observing import Observation
from orchestrator.values import exact, jsonable

NOW = datetime(2030, 1, 15, 12, tzinfo=UTC)
TEXT = st.text() | st.sampled_from(
    ["007", "yes", "1e3", "2030-01-15", "a\nb\n", " a\n b", "~", "=", "<<", "1,5", "0o7"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


def seen(result, now=NOW):
    return Observation([[{"call": "tool", "status": "ok", "result": result}]], now)


@given(value=VALUES)
def test_any_result_is_read_as_it_was_written(tmp_path, value):
    written = seen(jsonable(value))
    (tmp_path / "it.yaml").write_text(snapshot_text(Snapshot("abc", NOW, written)), "utf-8")
    assert exact(read_snapshot(tmp_path / "it.yaml").observation.solutions) == exact(written.solutions)


def test_the_manuals_example_is_a_snapshot(tmp_path):
    (tmp_path / "it.yaml").write_text(blocks("docs/snapshots.md", "yaml")[0])
    assert read_snapshot(tmp_path / "it.yaml").observation.solutions[0][0]["call"] == "refund"


def test_the_first_released_format_still_opens():
    snapshot = read_snapshot(FIXTURES / "released/snapshot-1.yaml")
    assert [step["call"] for step in snapshot.observation.solutions[0]][:2] == ["customers", "charge"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<<<<<<< HEAD\nversion: 1\n=======\n>>>>>>> other\n", "merge conflict"),
        ("version: 2\n", "needs a later orch"),
        ("", "not a snapshot"),
        ("version: 1\nscenario: a\nclock: '2030-01-15T12:00:00Z'\nsolution: [{changes: {loans: 3}}]\n", "solution.0"),
    ],
)
def test_a_file_that_is_no_snapshot_is_named_with_the_cause(tmp_path, text, cause):
    (tmp_path / "it.yaml").write_text(text)
    with pytest.raises(InputError, match=f"it.yaml.*{cause}"):
        read_snapshot(tmp_path / "it.yaml")


@pytest.mark.parametrize(
    ("pinned", "plays", "holds"),
    [
        ("cy", ["di", "cy"], True),
        ("cy", ["di", "ed"], False),
        ("<random>", ["di"], True),
        (5000, [17, 230], False),
        (0, [3, 12], True),
        ("Ask cy at desk 4", ["Ask di at desk 4", "Ask cy at desk 4"], True),
        ("Ask <random> at desk 4", ["Ask di at desk 5"], False),
        (["<id 1>", "<id 1>"], [["a1" * 8, "b1" * 8], ["c1" * 8, "d1" * 8]], False),
        (["a", "b"], [["b", "a"]], False),
        (1, [True], False),
        (0.3, [0.1 + 0.2], True),
        ("<now as seconds>", [NOW.timestamp() * 1000], False),
    ],
)
def test_a_pinned_value_is_held_against_what_the_plays_show(pinned, plays, holds):
    named = Namer((NOW.timestamp(), NOW.timestamp())).named_step(plays[0], plays[1:], (), None)
    assert (not departures(seen(pinned), seen(named))) == holds


@pytest.mark.parametrize(
    ("pinned", "later", "holds"),
    [
        ("due 2030-01-22", "due 2030-01-25", True),
        ("due 2030-01-22", "due 2030-01-26", False),
        ("born 1990-04-01", "born 1990-04-01", True),
        ("<now-2h>", "2030-01-18 10:00:01", True),
        ("<now-2h>", "2030-01-18 11:00:00", False),
    ],
)
def test_on_another_day_a_date_may_stay_or_move_with_it(pinned, later, holds):
    assert (not departures(seen(pinned), seen(later, NOW + timedelta(days=3)))) == holds
