from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
from pg_support import on_postgres, team_server

from orchestrator.errors import ClockCannotBeSet
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup

START = datetime(2031, 3, 5, 10, tzinfo=UTC)
TOOLS = """
    import asyncio, ctypes, datetime, multiprocessing, os, subprocess, sys, threading, time
    from library.store import sql

    def days():
        def child(*argv, **options):
            return subprocess.check_output(argv, text=True, **options).strip()

        return {
            "datetime": str(datetime.date.today()),
            "time": time.strftime("%F"),
            "shell": os.popen("date +%F").read().strip(),
            "child with no variables": child("/bin/date", "+%F", env={}),
            "spawned child": child("/bin/date", "+%F", env={"A": "b"}, close_fds=False),
            "database": str(sql("SELECT CURRENT_DATE AS day")[0]["day"]),
        }

    def waits():
        '''How long each wait of 50 ms took. With a deadline on the wrong clock, it is no time or years.'''
        libc = ctypes.CDLL(None)

        def deadline(clock):
            return (ctypes.c_long * 2)(*divmod(time.clock_gettime_ns(clock) + 50_000_000, 10**9))

        def condition(clock):
            options, variable, mutex = (ctypes.create_string_buffer(64) for _ in range(3))
            libc.pthread_condattr_setclock(options, clock)
            libc.pthread_cond_init(variable, options)
            libc.pthread_mutex_lock(mutex)
            libc.pthread_cond_timedwait(variable, mutex, deadline(clock))

        ways = {
            "sleep": lambda: time.sleep(0.05),
            "event": lambda: threading.Event().wait(0.05),
            "asyncio": lambda: asyncio.run(asyncio.sleep(0.05)),
            "semaphore": lambda: multiprocessing.Semaphore(0).acquire(timeout=0.05),
            "until": lambda: libc.clock_nanosleep(time.CLOCK_REALTIME, 1, deadline(time.CLOCK_REALTIME), None),
            "condition": lambda: condition(time.CLOCK_REALTIME),
            "monotonic condition": lambda: condition(time.CLOCK_MONOTONIC),
        }
        took = {}
        for name, wait in ways.items():
            began = time.monotonic()
            wait()
            took[name] = time.monotonic() - began
        return took
"""


def opened(library, stack, sandbox=None):
    library.write("telling.py", TOOLS)
    library.contract(tools={name: f"telling:{name}" for name in ("days", "waits")})
    return Workspace(library.path, sandbox).open(stack, ReporterGroup())


def the_day(lease):
    call = lease.call("days", {})
    assert call.status == "ok", call.detail
    days = {**call.result, "query": str(lease.world.query("SELECT CURRENT_DATE")[0][0])}
    days["handle"] = str(lease.world.now().date())
    assert len(set(days.values())) == 1, days
    return days["handle"]


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize("world", ["sqlite", "postgres"])
def test_each_lease_has_one_clock_of_its_own_that_moves_both_ways(library, stack, world):
    if world == "postgres":
        on_postgres(library)
    library.contract(clock=START.isoformat())
    testbed = opened(library, stack)
    with testbed.lease() as first, testbed.lease() as second:
        assert (the_day(first), the_day(second)) == ("2031-03-05", "2031-03-05")
        first.clock.move_to(START + timedelta(days=400))
        second.clock.move_to(datetime(1999, 12, 31, tzinfo=UTC))
        assert (the_day(first), the_day(second)) == ("2032-04-08", "1999-12-31")
    with testbed.lease() as third:
        assert the_day(third) == "2031-03-05"


def test_the_clock_moves_with_no_clock_in_the_contract_and_waits_stay_real(library, stack):
    with opened(library, stack).lease() as lease:
        for year in (2001, 2101):
            lease.clock.move_to(START.replace(year=year))
            call = lease.call("waits", {})
            assert call.status == "ok", call.detail
            assert {name: took for name, took in call.result.items() if took < 0.049} == {}


def test_a_lease_starts_after_the_rows_of_a_slow_seed(library, stack):
    library.write(
        "seed.py", "import time, library.store as s; time.sleep(1.1); s.sql('INSERT INTO stamps (n) VALUES (1)')"
    )
    table = "CREATE TABLE stamps (n INT, at TEXT DEFAULT CURRENT_TIMESTAMP)"
    world = {**library.read("orch.yaml")["worlds"]["db"], "build": [{"sql": table}, {"run": "python seed.py"}]}
    library.contract(clock=START.isoformat(), worlds={"db": world})
    for _ in ("built", "found again"):
        with opened(library, stack).lease() as lease:
            lease.world.put("stamps", {"n": 2})
            seeded, new = (row["at"] for row in lease.world.state("stamps"))
            assert "2031-03-05 10:00:01" <= seeded <= new < "2031-03-05 11"


def test_somebody_elses_postgres_runs_on_real_time_and_refuses_a_clock(library, monkeypatch):
    on_postgres(library)
    with team_server() as url, ExitStack() as stack:
        monkeypatch.setenv("ORCH_POSTGRES_URL", url)
        with opened(library, stack).lease() as lease:
            lease.clock.move_to(START)
            assert not lease.clock.can_move and the_day(lease) < "2031"
        library.scenario(clock="+31d")
        library.contract(tools={"lend_book": "library.tools:lend_book"})
        report = library.do("prove")
        assert report.exit_status == 2 and report.error.endswith("remove this line:\n    clock: +31d")
        library.contract(clock="2031-03-05")
        with pytest.raises(ClockCannotBeSet, match=r"(?s)orch\.yaml:\d+: .*ORCH_POSTGRES_URL.*clock: 2031-03-05"):
            opened(library, stack)


def test_with_no_library_for_the_platform_a_lease_runs_on_real_time_and_a_clock_is_refused(library, stack, monkeypatch):
    monkeypatch.setattr("orchestrator.sandbox.bundle.library", lambda machine: None)
    with opened(library, stack).lease() as lease:
        assert not lease.clock.can_move and the_day(lease) < "2031"
    report = library.do("provision", clock="+1d")
    assert report.exit_status == 2 and "--clock: the clock cannot be set here, as the local sandbox" in report.error


def test_a_container_and_its_postgres_follow_the_clock(library, stack, docker_engine):
    tool = "import time\ndef day(): return time.strftime('%F')"
    library.write("telling.py", tool)
    library.contract(clock=START.isoformat(), worlds={"db": {"kind": "postgres"}}, tools={"day": "telling:day"})
    with Workspace(library.path, "docker").open(stack, ReporterGroup()).lease() as lease:
        for day in ("2031-03-05", "2019-11-30"):
            assert [lease.call("day", {}).result, str(lease.world.query("SELECT CURRENT_DATE")[0][0])] == [day, day]
            lease.clock.move_to(datetime(2019, 11, 30, tzinfo=UTC))
