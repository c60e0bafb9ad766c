from surface import current, pinned


def test_the_public_names_are_those_that_were_released():
    now, released = current(), pinned()
    assert sorted(released - now) == [], "programs depend on these, so they must come back"
    assert sorted(now - released) == [], "these would be kept for ever. If that is meant, run:  python tests/surface.py"
