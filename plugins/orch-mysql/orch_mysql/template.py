"""A baseline: statements in a file, and the database that a run makes from them for its leases to copy."""

import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.plugin import WorldUsageError

from .database import Database
from .definitions import definitions
from .schema import Relation, relations
from .scripts import without_definer
from .server import RunningServer, Session, Supervisor
from .values import literal, quoted

_SCHEMA, _ROWS = "schema.json", "rows.jsonl"
_AS_GIVEN = "SET foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'"
_STATEMENT_SIZE = 1 << 20
_OBJECTS = "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = '{}'"
_ROUTINES = "SELECT routine_type, routine_name FROM information_schema.routines WHERE routine_schema = DATABASE()"
_TRIGGERS = """SELECT 'TRIGGER', trigger_name FROM information_schema.triggers
    WHERE trigger_schema = DATABASE() ORDER BY action_order"""


def _stored(relation: Relation) -> tuple[str, str]:
    """Return the columns that can be written, and the SQL that reads them."""
    kept = [pair for pair in zip(relation.table.columns, relation.exact, strict=True) if not pair[0].computed]
    return ", ".join(quoted(column.name) for column, _ in kept), ", ".join(exact for _, exact in kept)


def _inserts(owner: Session, name: str, relation: Relation) -> Iterator[str]:
    columns, exact = _stored(relation)
    rows, batch, size = owner.run(f"SELECT {exact} FROM {relation.source}"), [], 0
    kinds = [column.type for column in relation.table.columns if not column.computed]
    for number, row in enumerate(rows, 1):
        values = (v if kind == "integer" and v else literal(v) for kind, v in zip(kinds, row, strict=True))
        batch.append(f"({','.join(values)})")
        size += len(batch[-1])
        if size > _STATEMENT_SIZE or number == len(rows):
            yield f"INSERT INTO {quoted(name)} ({columns}) VALUES {','.join(batch)}"
            batch, size = [], 0


def freeze(database: Database, folder: Path) -> None:
    # With no conversions, every value stays the server's own text.
    with Session(database.server, database.name, database.name, conv={}) as owner, (folder / _ROWS).open("w") as rows:
        charset, collation = owner.run("SELECT @@character_set_database, @@collation_database")[0]
        tables, programs = [f"ALTER DATABASE CHARACTER SET {charset} COLLATE {collation}"], []
        for (name,) in owner.run(_OBJECTS.format("SEQUENCE")):
            tables.append(owner.run(f"SHOW CREATE SEQUENCE {quoted(name)}")[0][1])
            tables.append(f"DO SETVAL({quoted(name)}, {owner.run(f'SELECT NEXTVAL({quoted(name)})')[0][0]}, 0)")
        for name, relation in relations(owner, database.name).items():
            tables.append(owner.run(f"SHOW CREATE TABLE {relation.source}")[0][1])
            rows.writelines(json.dumps(insert) + "\n" for insert in _inserts(owner, name, relation))
        for kind, name in owner.run(_ROUTINES) + owner.run(_TRIGGERS):
            _, mode, sql, *_ = owner.run(f"SHOW CREATE {kind} {quoted(name)}")[0]
            programs += [f"SET sql_mode = {literal(mode)}", without_definer(sql)]
        views = [owner.run(f"SHOW CREATE VIEW {quoted(name)}")[0][1] for (name,) in owner.run(_OBJECTS.format("VIEW"))]
    schema = {"name": database.name, "tables": tables, "programs": programs, "views": list(map(without_definer, views))}
    (folder / _SCHEMA).write_text(json.dumps(schema))


class Template:
    """The database that leases copy. Nobody writes to it, so it also gives the rows as they were."""

    def __init__(self, server: RunningServer, baseline: Path) -> None:
        self.server = server
        self._schema: dict[str, Any] = json.loads((baseline / _SCHEMA).read_text())
        database = Database(server)
        self._name = database.name
        with database.owner() as owner, (baseline / _ROWS).open() as rows:
            self._run(owner, database, [_AS_GIVEN, *self._schema["tables"]])
            for line in rows:
                owner.run(json.loads(line))
            self.relations = relations(owner, database.name)
            self.buckets = {name: relation.buckets(owner) for name, relation in self.relations.items()}
            self._schema["views"] = self._in_order(owner, database)
        with Session(server) as admin:
            self.definitions = definitions(admin, database.name)

    def _run(self, owner: Session, database: Database, statements: list[str]) -> None:
        for sql in statements:
            owner.run(sql.replace(self._schema["name"], database.name))

    def _in_order(self, owner: Session, database: Database) -> list[str]:
        """Return the views, each after those that it reads. Only trying to create them shows that order."""
        self._run(owner, database, [*self._schema["programs"], _AS_GIVEN])
        waiting, made = list(self._schema["views"]), list[str]()
        while waiting:
            before, problem = len(waiting), ""
            for view in list(waiting):
                try:
                    self._run(owner, database, [view])
                except WorldUsageError as error:
                    problem = f"a view cannot be copied; mend or drop it in the build: {error}\n{view}"
                else:
                    made.append(waiting.pop(waiting.index(view)))
            if len(waiting) == before:
                raise WorldUsageError(problem)
        return made

    def clone(self) -> Database:
        """Copy the template. Triggers come after the rows, so that copying fires none."""
        database = Database(self.server, self._name)
        with database.owner() as owner, database.inspector() as inspector:
            self._run(owner, database, [_AS_GIVEN, *self._schema["tables"]])
            inspector.run(_AS_GIVEN)
            for name, relation in self.relations.items():
                if self.buckets[name]:
                    columns = _stored(relation)[0]
                    inspector.run(f"INSERT INTO {quoted(name)} ({columns}) SELECT {columns} FROM {relation.source}")
            self._run(owner, database, [*self._schema["programs"], _AS_GIVEN, *self._schema["views"]])
        return database


class Templates:
    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor
        self._made: dict[Path, Template] = {}
        self._lock = threading.Lock()

    def of(self, baseline: Path) -> Template:
        """Return a baseline's template on the server that is running now."""
        with self._lock:
            server = self.supervisor.running()
            if baseline not in self._made or self._made[baseline].server is not server:
                self._made[baseline] = Template(server, baseline)
            return self._made[baseline]
