from datetime import UTC, datetime, timedelta

import pytest

from orchestrator.models.drift import Drift
from orchestrator.models.unseeded import UnseededIds
from orchestrator.models.volatile import ClockShift
from orchestrator.records.data import Call

THEN = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
ONE, TWO, THREE = (f"{digit * 8}-1b2c-4d3e-8f4a-5b6c7d8e9f0a" for digit in "abc")


def drift(repo="", ignore=()):
    """Three days and two hours later."""
    return Drift(ClockShift(THEN, THEN + timedelta(days=3, hours=2)), ignore, repo.__contains__)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2026-03-02T09:30:01.123456+00:00", "2026-03-05T11:30:07.000001+00:00"),
        ("2026-03-02", "2026-03-05"),
        ("Monday, March 2, 2026", "Thursday, March 5, 2026"),
        ("02.03.2026", "05.03.2026"),
        ("1772443800", "1772710200"),
        (ONE, TWO),
        (f"ticket:\\n{ONE}", f"ticket:\\n{TWO}"),
        ("RF-3fa85f64", "RF-90817263"),
        ("re_3MtwBwLkdIwHu7ix28a3tqPa", "re_9QzxCvBnmAsDf1gh55j7klOp"),
    ],
)
def test_a_clock_or_a_generated_id_may_differ_and_the_answer_follows(old, new):
    one = drift()
    assert one.matches({"text": f"It is {old}."}, {"text": f"It is {new}."})
    assert one.rewritten({"said": [f"So {old}!"]}) == {"said": [f"So {new}!"]}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("due 2026-03-02", "due 2026-03-09"),
        ("due 2026-03-02 10:00", "due 2026-04-02 10:00"),
        ("on Monday", "on Friday"),
        ("at 9:30", "at 10:30"),
        ("pay 120.00", "pay 125.00"),
        ("order 1000123", "order 1000124"),
        (1000123, 1000124),
        (f"{ONE} is {ONE}", f"{TWO} is {THREE}"),
        ([ONE, ONE], [TWO, THREE]),
        ([ONE, TWO], [THREE, THREE]),
        ('{"a": [1, 2]}', '{"a": [2, 1]}'),
        ('{"a": 1, "b": 2}', '{"b": 1, "a": 2}'),
        (["a"], ["a", "b"]),
    ],
)
def test_anything_else_is_a_difference_that_is_shown(old, new):
    assert not drift().matches({"text": old}, {"text": new})
    place, recorded, now = drift().difference({"text": old}, {"text": new}).split("\n")
    assert place.startswith("text") and recorded.split()[1:] != now.split()[1:]


@pytest.mark.parametrize(
    ("old", "new"), [("Order AB1234", "Order AB1235"), ("a decade", "a facade"), ("Shut on Monday", "Shut on Thursday")]
)
def test_what_is_written_in_the_repo_is_an_edit_however_it_looks(old, new):
    assert drift("Thursday").matches(old, new) and not drift(new).matches(old, new)


def test_an_answer_gets_todays_day_and_todays_number():
    one = drift()
    assert one.matches(["Now: 2026-03-02 09:30", 1772443800], ["Now: 2026-03-05 11:30", 1772710200])
    assert one.rewritten({"day": "2026-03-02", "at": 1772443800}) == {"day": "2026-03-05", "at": 1772710200}
    fixed = drift("Book it for 2026-03-02.")
    assert fixed.matches("2026-03-02 09:30", "2026-03-05 11:30") and fixed.rewritten("2026-03-02") == "2026-03-02"


def test_the_contract_can_ignore_more():
    assert drift(ignore=[r"took \d+ ms"]).matches("took 5 ms", "took 71 ms")
    assert not drift().matches("took 5 ms", "took 71 ms")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('{"a": 1, "b": {"c": 2, "d": 3}}', '{"b":{"d":3,"c":2},"a":1}'),
        ("{'a': None, 'b': 2}", "{'b': 2, 'a': None}"),
        (r'It got [{"ok": "{\"a\": 1, \"b\": 2}"}].', r'It got [{"ok": "{\"b\": 2, \"a\": 1}"}].'),
        (f'{{"id": "{ONE}", "b": 2}}', f'{{"b": 2, "id": "{TWO}"}}'),
    ],
)
def test_the_order_of_keys_in_a_text_is_no_change(old, new):
    assert drift().matches(old, new)


@pytest.mark.parametrize(
    ("old", "new", "matches"),
    [
        (ONE, TWO, True),
        ("3fa85f64", "90ab7263", True),  # a tool gave it, and gave the solution another
        ("5be1c0de", "71d2a9f0", True),  # the set-up saved it
        ("A10012", "A10013", False),  # a tool gave it to the solution too
        ("9f86d081884c7d65", "60303ae22b998861", False),  # no tool gave it, and the agent's own chance is seeded
        (ONE.replace("-4", "-5"), TWO.replace("-4", "-5"), False),
        ("2026-03-02 10:00", "2026-03-02 10:02", True),
        ("2026-03-02 10:00", "2026-03-02 10:10", False),
        ("2026-03-02", "2026-03-03", False),
    ],
)
def test_at_its_own_time_and_seed_only_unseeded_chance_and_the_time_taken_may_differ(old, new, matches):
    calls = [Call("order", {}, "ok", ["90ab7263", "A10013"])]
    unseeded = UnseededIds(
        lambda: calls, [Call("order", {}, "ok", ["77cc0e12", "A10013"])], lambda: {"key": "71d2a9f0"}
    )
    shift = ClockShift(THEN, THEN, is_set=True, slack=lambda: timedelta(minutes=3))
    assert Drift(shift, (), lambda _: False, unseeded).matches(old, new) == matches
