"""A world's baseline: a template database for this run, and a dump from which later runs make theirs."""

import json
import threading
from contextlib import suppress
from pathlib import Path

from orchestrator.plugin import Row, WorldUsageError

from . import build_rights, definitions, journal, schema, traces
from .cluster import Cluster, Connection, RunningServer, quoted
from .database import Database
from .frozen import Frozen
from .pool import CopyPool
from .values import adapt

_DUMP, _EXTRAS = "dump.sql", "extras.json"
_SETTINGS = """
    SELECT unnest(setconfig) FROM pg_db_role_setting
    WHERE setdatabase = (SELECT oid FROM pg_database WHERE datname = $1) OR setrole = $1::text::regrole
"""
_ROLES = """
    SELECT rolname, rolbypassrls, ARRAY(SELECT pg_get_userbyid(roleid)::text FROM pg_auth_members WHERE member = r.oid)
    FROM pg_roles r WHERE rolname !~ '^(pg_|orch$|orch_[0-9a-f]{12}_)'
"""
_VIEWS = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'm' AND relispopulated ORDER BY oid"


class Template:
    def __init__(self, cluster: Cluster, undoes: bool) -> None:
        self.cluster, self.undoes = cluster, undoes
        self._pool: CopyPool | None = None
        self._lock = threading.RLock()
        self._frozen: Frozen | None = None
        self._reference: Database | None = None

    def freeze(self, database: Database, folder: Path) -> None:
        """Seal a built database as the template, and dump it.

        Without a pg_dump that suits the server there is no dump, and the next run builds again.
        """
        server = database.server
        with server.admin() as admin:
            settings = [setting for (setting,) in admin.execute(_SETTINGS, [database.name])]
            roles = admin.execute(_ROLES).fetchall() if server.private else []
        with self._lock:
            self._frozen = _seal(database, settings, [role[0] for role in roles], folder / _DUMP)
        (folder / _EXTRAS).write_text(json.dumps({"owner": database.name, "settings": settings, "roles": roles}))

    def revive(self, baseline: Path) -> bool:
        with suppress(WorldUsageError, FileNotFoundError):
            self.frozen(baseline)
            return True
        return False

    def frozen(self, baseline: Path) -> Frozen:
        """Return the template on the server that is running now."""
        with self._lock:
            server = self.cluster.running()
            if self._frozen is None or self._frozen.database.server is not server:
                self._frozen, self._reference = _restore(server, baseline), None
            return self._frozen

    def pool(self, baseline: Path) -> CopyPool:
        with self._lock:
            frozen = self.frozen(baseline)
            if self._pool is None or self._pool.frozen is not frozen:
                self._pool = CopyPool(frozen, self.undoes)
            return self._pool

    def baseline_rows(self, frozen: Frozen, table: str) -> list[Row]:
        """Read a table from a clone that nobody writes to, as a template cannot be copied while it has a session."""
        with self._lock:
            if self._reference is None or self._reference.server is not frozen.database.server:
                self._reference = frozen.database.clone()
            reference = self._reference
        with reference.inspector() as connection, reference.blaming(connection):
            adapt(connection, frozen.arrays)
            return journal.read_rows(connection, f"SELECT * FROM {frozen.relations[table].source}")


def _restore(server: RunningServer, baseline: Path) -> Frozen:
    extras, dump = json.loads((baseline / _EXTRAS).read_text()), (baseline / _DUMP).read_bytes().decode()
    database = Database.empty(server)
    names = [name for name, *_ in extras["roles"]]
    script = []
    for name, bypasses_row_security, _ in extras["roles"]:
        options = "BYPASSRLS" if bypasses_row_security else ""
        script.append(f"CREATE ROLE {quoted(name)} {options};")
    for name, _, groups in extras["roles"]:
        script += [f"GRANT {quoted(group)} TO {quoted(name)};" for group in groups if group in names]
    with database.loader() as loader:
        loader.run("\n".join([*script, dump.replace(extras["owner"], database.name)]))
    return _seal(database, extras["settings"], names, None)


def _seal(database: Database, settings: list[str], roles: list[str], dump: Path | None) -> Frozen:
    server, name = database.server, database.name
    database.end_sessions()
    with server.admin() as admin:
        # The agent may take on the roles that the build made, and none of them may reach beyond its database.
        for role in (name, *map(quoted, roles)) if server.private else ():
            admin.execute(f"ALTER ROLE {role} NOSUPERUSER NOCREATEDB NOCREATEROLE NOREPLICATION")
        if build_rights.is_needed(server):
            build_rights.revoke(admin, name)
        for role in map(quoted, roles):
            admin.execute(f"REVOKE {name} FROM {role}; GRANT {role} TO {name}")
    with database.inspector() as connection, database.blaming(connection):
        if dump:
            _dump(database, connection, dump)
        connection.execute("SET client_min_messages = error")
        traces.compact(connection)
        marks = journal.install(connection, schema.relations(connection))
        connection.execute("ANALYZE")
        relations, digest = schema.relations(connection), connection.execute(schema.DIGEST).fetchall()[0][0]
        tables, sequences = schema.describe(connection, relations), traces.all_sequences(connection)
        defined = definitions.in_catalog(connection)
        views = definitions.view_contents(connection)
        arrays = adapt(connection)
        frozen = Frozen(database, settings, relations, tables, arrays, marks, digest, sequences, defined, views)
    database.inspector().close()  # it leaves a cache of the catalog, which each clone would otherwise have to build
    database.end_sessions()
    with server.admin() as admin:
        # Every lease's role is a member of this one, and must not be able to alter the template through it.
        admin.execute(f"ALTER DATABASE {name} OWNER TO CURRENT_USER")
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(f"ALTER ROLE {name} NOLOGIN")
    return frozen


def _dump(database: Database, connection: Connection, file: Path) -> None:
    for (view,) in connection.execute(_VIEWS).fetchall():  # as restoring the dump will, so that every run agrees
        connection.execute(f"REFRESH MATERIALIZED VIEW {view}")
    server = database.server
    argv = ["pg_dump", "--no-owner", "--no-password", "--encoding=UTF8", "--no-publications", "--no-subscriptions"]
    if server.source.run_tool(argv, {**server.params, "dbname": database.name}, None, file):
        file.unlink(missing_ok=True)
