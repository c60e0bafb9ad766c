import pytest

from orchestrator.grading.checks.outcome.timeline import Timeline

# name: the count wanted, and the counts at 0s, 1s and so on (? is a failed readback); then state, found, late
SERIES = {
    "holds": (1, "0111", "satisfied", 1, None),
    "just in time": (1, "00111", "satisfied", 1, None),
    "taken back": (1, "0110", "violated", 0, None),
    "doubled": (1, "012", "violated", 2, None),
    "doubled and mended": (1, "22111", "satisfied", 1, None),
    "late": (1, "0001", "violated", 0, 3),
    "late and doubled": (1, "00002", "violated", 0, 4),
    "never": (1, "000000", "violated", 0, None),
    "nothing, for the whole window": (0, "00000", "satisfied", 0, None),
    "nothing, until the last moment": (0, "00001", "violated", 1, None),
    "unreadable": (1, "0????", "unknown", 0, None),
    "unreadable across the deadline": (1, "0??1", "unknown", 1, None),
    "unreadable for a moment": (1, "?111", "satisfied", 1, None),
    "unreadable after the deadline": (1, "000?", "violated", 0, None),
}


@pytest.mark.parametrize("name", SERIES)
def test_an_outcome_is_settled_by_the_last_of_these_counts_and_no_sooner(name):
    wanted, counts, *expected = SERIES[name]
    timeline, last, moved = Timeline(wanted, within=2, stable_for=2, until=5), "0", None
    for at, count in enumerate(counts):
        assert timeline.state is None
        if count == "?":
            timeline.see_nothing(at, window=4)
        else:
            last, moved = count, moved if count == last else at
            timeline.see(at, int(count), moved)
    assert [timeline.state, timeline.found, timeline.late] == expected
