from datetime import UTC, datetime

import pytest

from orchestrator.errors import InputError
from orchestrator.project.workspace import Workspace


def scenario_at(library, clock, option=None, **keys):
    library.contract(clock="2031-03-05T19:00:00Z", vars={"opened": "${today}"})
    library.scenario(clock=clock, **keys)
    return Workspace(library.path, None, option).scenarios((), ())[0]


@pytest.mark.parametrize(
    ("clock", "option", "expected"),
    [
        (None, None, "2031-03-05 19:00"),
        ("+31d", None, "2031-04-05 19:00"),
        ("-1w + 2h", None, "2031-02-26 21:00"),
        ("2019-11-30", None, "2019-11-30 00:00"),
        ("2019-11-30T10:00:00+05:30", None, "2019-11-30 04:30"),
        ("${today+1d}T08:00:00Z", None, "2031-03-06 08:00"),
        ("${now-1h}", None, "2031-03-05 18:00"),
        (None, "2040-01-01T12:00:00Z", "2040-01-01 12:00"),
        ("+1d", "+1w", "2031-03-13 19:00"),
    ],
)
def test_a_scenarios_clock_is_an_instant_or_a_distance_from_the_runs(library, clock, option, expected):
    assert scenario_at(library, clock, option).scope.now == datetime.fromisoformat(expected).replace(tzinfo=UTC)


def test_a_scenarios_vars_follow_its_clock_unless_the_clock_or_the_seed_is_made_from_them(library):
    variables = {"first": "${today+1d}", "at": "${first}", "due": "${today+7d}"}
    values = scenario_at(library, "${at}", vars=variables).scope.values
    assert values == {"opened": "2031-03-05", "first": "2031-03-06", "at": "2031-03-06", "due": "2031-03-13"}


@pytest.mark.parametrize(
    "clock", ["tomorrow", "31d", 31, "2031-02-30", "1970-01-01", "+999999w", "${db.path}", ["+1d"]]
)
def test_a_clock_that_names_no_time_is_refused_with_its_line(library, clock):
    with pytest.raises(InputError, match=r"lend\.yaml:\d+: "):
        scenario_at(library, clock)


def test_the_contracts_clock_and_the_option_are_checked_too(library):
    with pytest.raises(InputError, match=r"--clock: .*noon.* is not an instant"):
        Workspace(library.path, None, "noon")
    library.contract(clock="+1d")
    with pytest.raises(InputError, match=r"orch\.yaml:\d+: clock: .* is not an instant, such as 2031"):
        Workspace(library.path, None)


def test_another_clock_makes_another_task(library):
    assert scenario_at(library, "+1d").task != scenario_at(library, "+2d").task
