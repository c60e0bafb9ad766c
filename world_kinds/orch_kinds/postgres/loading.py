"""Runs a script in a world.

Dumps and init scripts are written for a server of their own: they create and switch databases, and give things to
roles that exist only in production. Here the database is the world and its owner is the world's role, so those
statements are left out. All else runs as written.
"""

import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import psycopg
from psycopg import errors

from orchestrator.plugin import WorldUnavailable, WorldUsageError, read_text

from . import build_rights, includes
from .cluster import Connection, RunningServer, quoted
from .scripts import Statement, statements

_LEFT_OUT = (
    "CREATE DATABASE",
    "DROP DATABASE",
    "COMMENT ON DATABASE",
    "COMMENT ON EXTENSION",
    "SET SESSION AUTHORIZATION",
    "SET CLIENT_ENCODING",  # the script has been decoded, and is sent as UTF-8
)
_ABOUT_ROLES = tuple(f"{verb} {noun}" for verb in ("CREATE", "ALTER", "DROP") for noun in ("ROLE", "USER", "GROUP"))
_ABOUT_RIGHTS = ("GRANT", "REVOKE", "ALTER DEFAULT PRIVILEGES")
_BEFORE_AN_OLD_NAME = ("RENAME", "COLUMN", "CONSTRAINT", "ATTRIBUTE")
_IDLE_COMMANDS = {"c", "connect", "restrict", "unrestrict", "echo", "qecho", "warn", "timing", "pset", "encoding", "x"}
_SET_ON_DATABASE = re.compile(r'(?is)^ALTER\s+DATABASE\s+(?:"[^"]+"|\S+)\s+(?=(?:RE)?SET\s+(?!TABLESPACE))')
_SET_ON_ROLE = re.compile(
    r'(?is)^ALTER\s+(?:ROLE|USER)\s+(?:"[^"]+"|\S+)\s+(?:IN\s+DATABASE\s+\S+\s+)?(?=SET\s+search_path)'
)
_MOST_NESTED = 20


def mistake(error: psycopg.Error, connection: Connection, where: str = "") -> Exception:
    """Return the error to raise for a failed statement. Its type says whether the caller or the server is at fault."""
    if error.sqlstate == "55P03":
        return WorldUnavailable(
            f"{where}the Postgres world is locked ({error.diag.message_primary}). Most often the repo's code has left "
            "a transaction open: have it commit or roll back before it returns, even after a read"
        )
    if connection.broken or (error.sqlstate or "")[:2] in ("53", "58", "XX"):
        return WorldUnavailable(f"{where}the Postgres world does not answer: {' '.join(str(error).split())}")
    said = error.diag
    if (said.message_primary or "").startswith("query would be affected by row-level security"):
        return WorldUnavailable(
            f"{said.message_primary}: only a role with BYPASSRLS sees all its rows. To make one, the role in "
            "ORCH_POSTGRES_URL must be a superuser or, from PostgreSQL 16, have BYPASSRLS itself."
        )
    parts = [said.message_primary or str(error), said.message_detail, said.message_hint]
    context = said.context if said.context and said.context.startswith("COPY") else None
    return WorldUsageError(where + ". ".join(part.rstrip(".") for part in (*parts, context) if part))


def execute_many(connection: Connection, sql: str, batch: list[list[Any]]) -> None:
    """Run a statement for each set of parameters.

    psycopg logs a warning if an error leaves a pipeline that still has statements in it, so errors are held back.
    """
    failures: list[psycopg.Error] = []
    try:
        with connection.pipeline():
            try:
                connection.cursor().executemany(sql, batch)
            except psycopg.Error as error:
                failures.append(error)
    except psycopg.Error as error:
        failures.append(error)
    if failures:
        raise failures[0]


@dataclass(frozen=True)
class Loader:
    server: RunningServer
    connection: Connection
    database: str
    as_admin: Callable[[], Connection]
    included: list[Path] = field(default_factory=list)

    def run(self, text: str, folder: Path | None = None, depth: int = 0) -> None:
        """Run a script. `folder` is where the script's file is, if it has one."""
        has_lines = "\n" in text.strip()
        for statement in statements(text.removeprefix("\ufeff")):
            where = f"line {statement.line}: " if has_lines else ""
            try:
                if statement.text.startswith("\\"):
                    self._command(statement.text, folder, depth)
                else:
                    self._statement(statement)
            except psycopg.Error as error:
                problem = mistake(error, self.connection, where)
                if "superuser" in str(problem) and build_rights.is_needed(self.server):
                    problem = WorldUsageError(f"{problem}. {build_rights.ADVICE}")
                raise problem from None
            except WorldUsageError as error:
                raise WorldUsageError(f"{where}{error}") from None

    @cached_property
    def _has_build_rights(self) -> bool:
        return build_rights.is_needed(self.server) and build_rights.are_held_by(self.connection)

    def _command(self, text: str, folder: Path | None, depth: int) -> None:
        name, argument = [*text[1:].rstrip(";").split(None, 1), "", ""][:2]
        if name in includes.COMMANDS and folder:
            if depth == _MOST_NESTED:
                raise WorldUsageError(f"{argument} includes itself, or files are nested more than {depth} deep")
            file = includes.find_included(argument, folder)
            if file is None:
                raise WorldUsageError(f"there is no file {argument}")
            self.included.append(file)
            try:
                self.run(read_text(file), file.parent, depth + 1)
            except WorldUsageError as error:
                raise WorldUsageError(f"{file.name}: {error}") from None
        elif name not in _IDLE_COMMANDS and not (name in ("set", "unset") and argument.partition(" ")[0].isupper()):
            raise WorldUsageError(
                f"\\{name} is a command of psql's that orch does not run. Load data with a `rows` step, or run the "
                'file with psql itself:  run: psql "${url}" -v ON_ERROR_STOP=1 -f FILE'
            )

    def _statement(self, statement: Statement) -> None:
        text, replaced = statement.text, 0
        for pattern in (_SET_ON_DATABASE, _SET_ON_ROLE):
            text, count = pattern.subn(f"ALTER DATABASE {quoted(self.database)} ", text)
            replaced += count
        if replaced:
            command = text.split(None, 3)[3]
            if not (self._has_build_rights and build_rights.keep_setting(self.connection, command)):
                self.connection.execute(text)
                self.connection.execute(command)  # the script would have reconnected by now
        elif statement.data is not None:
            with self.connection.cursor().copy(text) as copy:
                copy.write(statement.data)
        elif not self._left_out(statement):
            self._execute(statement)

    def _left_out(self, statement: Statement) -> bool:
        words = statement.words
        if statement.starts(*_ABOUT_ROLES) and words[2:3] != ("MAPPING",):
            # A role is the whole server's, and so would outlive the world on a server that is somebody else's.
            return not self.server.private or words[0] == "DROP"
        # The last statement may lack its semicolon, and a column may be called `owner`.
        ending = words[:-1] if words[-1] == ";" else words
        gives_away = words[0] == "ALTER" and ending[-3:-1] == ("OWNER", "TO") and ending[-4] not in _BEFORE_AN_OLD_NAME
        on_database = statement.starts("ALTER DATABASE") or (
            statement.starts(*_ABOUT_RIGHTS) and statement.has("ON DATABASE")
        )
        return statement.starts(*_LEFT_OUT) or gives_away or on_database

    def _execute(self, statement: Statement) -> None:
        forgivable: tuple[type[Exception], ...] = ()
        if statement.starts(*_ABOUT_RIGHTS):
            forgivable = (errors.UndefinedObject, errors.InsufficientPrivilege)
        elif statement.starts(*_ABOUT_ROLES):
            forgivable = (errors.DuplicateObject, errors.UndefinedObject)
        elif statement.starts("SET") and len(statement.words) > 1 and statement.words[1] != "ROLE":
            forgivable = (errors.UndefinedObject,)  # a setting of a later version's pg_dump
        elif statement.starts("CREATE PUBLICATION", "ALTER PUBLICATION"):
            forgivable = (errors.InsufficientPrivilege, errors.UndefinedObject)  # a baseline keeps none
        elif statement.starts("CREATE EXTENSION"):
            forgivable = (errors.InsufficientPrivilege,) if self.server.superuser else ()
        if statement.starts("ALTER ROLE", "ALTER USER") and self._has_build_rights:
            forgivable += (errors.InsufficientPrivilege,)  # one of the server's own roles, or a setting of the server
        in_transaction = self.connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE
        try:
            with self.connection.transaction() if forgivable and in_transaction else nullcontext():
                self._send(statement)
        except forgivable:
            if statement.starts("CREATE EXTENSION"):
                self._create_extension(statement)

    def _send(self, statement: Statement) -> None:
        if statement.starts(*_ABOUT_ROLES) and statement.words[2:3] != ("MAPPING",) and self._has_build_rights:
            build_rights.define_role(self.connection, statement)
            return
        is_about_all_triggers = statement.has("TRIGGER ALL") and self._has_build_rights
        if not (is_about_all_triggers and build_rights.switch_triggers(self.connection, statement)):
            self.connection.execute(statement.text)

    def _create_extension(self, statement: Statement) -> None:
        """Have the administrator install one of the server's own extensions, and do nothing else."""
        with self.as_admin() as admin:
            admin.execute(statement.text, binary=True)  # this protocol takes only one statement
            for (table,) in admin.execute("SELECT unnest(extconfig)::regclass::text FROM pg_extension").fetchall():
                admin.execute(f"GRANT ALL ON {table} TO {self.database}")  # a dump loads rows into these
