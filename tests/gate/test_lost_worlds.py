from contextlib import ExitStack, suppress

import psycopg
import pytest
from pg_support import on_postgres

from orchestrator import WorldUnavailable
from orchestrator.gate.bench import SandboxBench
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup


def test_a_call_on_a_world_that_was_lost_gives_a_probe_no_result(library):
    with ExitStack() as stack:
        bench = SandboxBench(Workspace(on_postgres(library).path, None).open(stack, ReporterGroup()), "happy")
        calls = []
        with pytest.raises(WorldUnavailable), bench.lease() as world:
            with suppress(psycopg.Error):
                bench.store(world)._connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")
            calls.append(world.call("find_book", book_id=404))
    assert [call.status for call in calls] == ["refused"]
