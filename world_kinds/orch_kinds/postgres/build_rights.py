"""What a build may do on a server that runs on the host.

A superuser can run programs and read files as the server's user, so there the repo's SQL never is one. Init scripts and
dumps often assume that they are. So the building role has the rights of a managed service's administrator, and the
few further things that ordinary scripts do go through functions that can do nothing else. Those live in `pg_catalog`,
which no dump includes.
"""

import re

from orchestrator.plugin import sql_tokens

from .cluster import Connection, RunningServer, quoted
from .scripts import Statement

ROLE_OPTIONS = "CREATEDB CREATEROLE BYPASSRLS"
ADVICE = (
    "Outside a container, the repo's SQL is no superuser's. Leave that statement out, or build with --sandbox docker"
)
_SUPERUSERS_OPTION = re.compile(r"(?i)(NO)?(SUPERUSER|REPLICATION|BYPASSRLS)")
_ALL_TRIGGERS = re.compile(
    r"(?is)ALTER\s+TABLE\s+(?:IF\s+EXISTS\s+)?(?:ONLY\s+)?(.+?)\s+(DIS|EN)ABLE\s+TRIGGER\s+ALL\s*;?"
)
_CUSTOM_SETTING = re.compile(r"""(?i)SET\s+"?(\w+(?:"?\."?\w+)+)"?[\s=]""")

# Before PostgreSQL 16, CREATEROLE lets a role join any other that is no superuser. These three reach the host.
_CLOSE_THE_HOST = """
    UPDATE pg_authid SET rolsuper = true
    WHERE rolname IN ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files')
"""
_FUNCTIONS = {
    "_orch_switch_triggers(relation regclass, is_on boolean)": """
        EXECUTE format('ALTER TABLE %s %s TRIGGER ALL', relation, CASE WHEN is_on THEN 'ENABLE' ELSE 'DISABLE' END);
    """,
    "_orch_bypass_row_security(member name)": "EXECUTE format('ALTER ROLE %I BYPASSRLS', member);",
    "_orch_keep_setting(setting text)": """
        ASSERT strpos(setting, '.') > 0;
        EXECUTE format('ALTER DATABASE %I SET %I FROM CURRENT', current_database(), setting);
    """,
}


def is_needed(server: RunningServer) -> bool:
    """A container is a sandbox of its own, and on somebody else's server a build has no such rights to begin with."""
    return server.private and not server.source.is_contained


def _group(database: str) -> str:
    return f"{database}_rights"


def grant(server: RunningServer, database: str) -> None:
    """Give the rights to the role of an empty database."""
    group = _group(database)
    with server.admin() as admin:
        admin.execute(_CLOSE_THE_HOST)
        admin.execute(f"CREATE ROLE {group} ROLE {database}; GRANT postgres TO {database}")
        if server.version >= 15:
            admin.execute(f"GRANT SET ON PARAMETER session_replication_role TO {group}")
    with server.connect(database) as admin:
        for signature, body in _FUNCTIONS.items():
            function = f"FUNCTION pg_catalog.{signature}"
            admin.execute(
                f"CREATE {function} RETURNS void LANGUAGE plpgsql SECURITY DEFINER "
                f"SET search_path = pg_catalog, pg_temp AS $$ BEGIN {body} END $$; "
                f"REVOKE ALL ON {function} FROM PUBLIC; GRANT EXECUTE ON {function} TO {group}"
            )


def revoke(admin: Connection, database: str) -> None:
    """Take them back once it is built, as each lease's role is a member of this one."""
    admin.execute(f"REVOKE {_group(database)} FROM {database}; ALTER ROLE {database} NOBYPASSRLS")


def are_held_by(connection: Connection) -> bool:
    sql = "SELECT FROM pg_roles WHERE rolname = session_user || '_rights' AND pg_has_role(session_user, oid, 'MEMBER')"
    return bool(connection.execute(sql).fetchall())


def define_role(connection: Connection, statement: Statement) -> None:
    """Create or alter a role, without the options that the agent would lose in any case."""
    _, _, name, *options = sql_tokens(statement.text, "postgres")
    text = statement.text
    for option in reversed(options):
        if _SUPERUSERS_OPTION.fullmatch(option.text) and statement.words[3:4] not in (("SET",), ("RENAME",)):
            text = text[: option.start] + text[option.start + len(option.text) :]
    connection.execute(text)
    role = name.text[1:-1].replace('""', '"') if name.text.startswith('"') else name.text.lower()
    if statement.starts("CREATE"):
        connection.execute(f"GRANT {quoted(role)} TO SESSION_USER")  # for SET ROLE, and to give it objects
    if statement.has("BYPASSRLS"):
        connection.execute("SELECT _orch_bypass_row_security($1)", [role])


def switch_triggers(connection: Connection, statement: Statement) -> bool:
    """Carry out `ALTER TABLE … DISABLE TRIGGER ALL` or its opposite. Return False for any other statement."""
    match = _ALL_TRIGGERS.fullmatch(statement.text)
    if match:
        connection.execute("SELECT _orch_switch_triggers($1::text::regclass, $2)", [match[1], match[2].upper() == "EN"])
    return bool(match)


def keep_setting(connection: Connection, command: str) -> bool:
    """Give the database a setting of the application's own, by its `SET` command. Return False for any other."""
    match = _CUSTOM_SETTING.match(command)
    if match:
        connection.execute(command)
        connection.execute("SELECT _orch_keep_setting($1)", [match[1].replace('"', "")])
    return bool(match)
