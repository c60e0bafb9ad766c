from collections import Counter
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.plugin import diff_rows, matches
from orchestrator.records.diff import between

VALUES = st.sampled_from([None, 0, 1, "a", b"a", 0.5])
ROWS = st.fixed_dictionaries({"id": st.integers(0, 4), "value": VALUES})
KEYED = st.lists(ROWS, unique_by=lambda row: row["id"])


def bag(rows):
    return Counter(repr(sorted(row.items())) for row in rows if row is not None)


@given(st.lists(ROWS), st.lists(ROWS), st.sampled_from([(), ("id",)]))
def test_a_diff_holds_exactly_the_rows_that_left_and_came(before, after, key):
    changes = diff_rows("t", key, before, after)
    assert bag(change.before for change in changes) == bag(before) - bag(after)
    assert bag(change.after for change in changes) == bag(after) - bag(before)


@given(KEYED, KEYED, KEYED, st.sampled_from([(), ("id",)]))
def test_the_changes_between_two_moments_are_their_direct_diff(baseline, earlier, later, key):
    indirect = between(diff_rows("t", key, baseline, earlier), diff_rows("t", key, baseline, later))
    indirect, direct = list(indirect), diff_rows("t", key, earlier, later)
    assert all(indirect.count(change) == direct.count(change) for change in indirect + direct)


@pytest.mark.parametrize(
    ("written", "stored", "same"),
    [
        (50, 50.0, True),
        (0.3, 0.1 + 0.2, True),
        (2**60, 2**60 + 1, False),
        ("007", 7, False),
        (None, 0, False),
        ({"a": 1}, '{"a": 1.0}', True),
        (date(2031, 1, 2), "2031-01-02", True),
        (datetime.fromisoformat("2031-01-02T03:04:05"), "2031-01-02 03:04:05", True),
    ],
)
def test_values_compare_by_what_they_mean(written, stored, same):
    assert matches(written, stored) is same
