"""A clock for each database, on a server that has preloaded orch's library.

The library reads a session's offset from a file in its database's folder. The server writes that file itself, so this
works alike on an installed server, in a container and on a shared one, and the file goes when the database is dropped.
"""

from datetime import timedelta

from .cluster import Connection, RunningServer, literal

_FILE = "orch_clock"
_FILE_OF_DATABASE = f"""
    SELECT format('%s/base/%s/{_FILE}', current_setting('data_directory'), oid) FROM pg_database WHERE datname = $1
"""
# Commits keep their real time, by which a standby delays them. Whoever asks for one gets it on the database's clock.
_REPLAY_TIME = f"""
    ALTER FUNCTION pg_catalog.pg_last_xact_replay_timestamp RENAME TO _orch_real_replay_timestamp;
    CREATE FUNCTION pg_catalog.pg_last_xact_replay_timestamp() RETURNS timestamptz
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
        SELECT _orch_real_replay_timestamp() + interval '1 microsecond' * coalesce(
            nullif(pg_read_file(format('base/%s/{_FILE}', oid), 0, 32, true), '')::bigint, 0)
        FROM pg_database WHERE datname = current_database()
    $$
"""


class DatabaseClock:
    def __init__(self, server: RunningServer, database: str) -> None:
        self._server = server
        self._database = database
        self._path = ""

    def set(self, offset: timedelta) -> None:
        with self._server.admin() as admin:
            if not self._path:
                self._path = admin.execute(_FILE_OF_DATABASE, [self._database]).fetchall()[0][0]
            admin.execute(f"COPY (SELECT {offset // timedelta(microseconds=1)}) TO {literal(self._path)}")


def move_replay_time(superuser: Connection) -> None:
    """Make the age of a replica's data come out right, as in `now() - pg_last_xact_replay_timestamp()`."""
    superuser.execute(_REPLAY_TIME)
