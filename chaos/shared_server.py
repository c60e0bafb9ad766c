"""A Postgres server of the harness's own, on which a run's databases would outlast it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from types import SimpleNamespace
from typing import cast

import psycopg

from orch_kinds.postgres.servers import Source, installed_source
from orchestrator.plugin import Host
from orchestrator.sandbox.janitor import Janitor
from orchestrator.sandbox.servers import server_folder

_OBJECTS = """
    SELECT 'DATABASE ' || datname FROM pg_database WHERE starts_with(datname, 'orch_')
    UNION ALL SELECT 'ROLE ' || rolname FROM pg_roles WHERE starts_with(rolname, 'orch_')
"""


@contextmanager
def installed_server() -> Iterator[Source]:
    with closing(Janitor()) as janitor:
        host = cast(Host, SimpleNamespace(server_folder=partial(server_folder, janitor), own=janitor.own))
        with installed_source(host) as source:
            yield source


def objects_on(server: str) -> list[str]:
    with psycopg.connect(server) as connection:
        return sorted(name for (name,) in connection.execute(_OBJECTS))


def remove_objects(server: str) -> None:
    with psycopg.connect(server, autocommit=True) as connection:
        for name in objects_on(server):
            connection.execute(f"DROP {name}" + " WITH (FORCE)" * name.startswith("DATABASE"))
