"""Draws one business table, such as `invoices`, and writes its SQL."""

from dataclasses import dataclass, replace

from .drawing import Draw, Names
from .keys import Key, serial_definition, table_key
from .values import Value, Values

SEEDED_ROWS = 5
"""Row N of each table belongs to customer N."""
MOST_CENTS = 10_000_000
_LONG_AGO = "2018-01-05T10:00:00+00:00"


@dataclass(frozen=True)
class Table:
    noun: str
    key: Key
    owner_column: str
    has_foreign_keys: bool
    inserted: tuple[Value, ...]
    """The columns that a new row gets, besides its key, its customer, `cents` and `status`."""
    updated: tuple[Value, ...]
    """Those that only the update tool sets. So no later call can overwrite a wrong argument of an earlier one."""
    updates_status: bool
    line_values: tuple[Value, ...] | None
    """The columns of its child table, if it has one."""
    line_column: str
    mail: Value | None
    """What the create tool puts in the outbox."""
    audit: str
    """Who writes its audit rows: "tool", "trigger" or nobody."""
    touch: str
    """Who keeps `updated_at`, in the same words."""
    balance: str
    """Who adds a new row's cents to its customer's balance, in the same words."""

    @property
    def name(self) -> str:
        return f"{self.noun}s"

    @property
    def lines(self) -> str:
        return f"{self.noun}_lines"

    @property
    def ignore(self) -> list[str]:
        """Its entries in the world's `ignore`."""
        columns = [(self.name, value) for value in self.inserted + self.updated]
        columns += [(self.lines, value) for value in self.line_values or ()]
        return [f"{table}.{value.name}{value.ignore}" for table, value in columns if value.ignore is not None]


def _named(names: Names, values: list[Value]) -> tuple[Value, ...]:
    return tuple(replace(value, name=names.take(value.name)) for value in values)


def draw_table(draw: Draw, noun: str, customers: Key) -> Table:
    name = f"{noun}s"
    owner_column = draw.weighted({"customer_id": 7, "owner": 1, "uid": 1, "account": 1})
    key = table_key(draw, name, SEEDED_ROWS, customers, owner_column)
    values = Values(draw, name)

    inserted = [values.for_insert() for _ in range(draw.one_of(1, 2, 2, 3, 4))]
    updates_status = draw.chance(0.85)
    if updates_status:
        updated = [values.for_update() for _ in range(draw.one_of(0, 1, 1, 2))]
    else:  # all that the call does is to renew a token or to note the time
        updated = [draw.one_of(values.token, values.timestamp)()]
    if draw.chance(0.1):
        inserted.append(Value("opened", "text", ("clock: timestamp",), "now().isoformat()"))
        seconds = f"seconds_since(db.one('SELECT opened FROM {name} WHERE {key.column} = ?', ref))"
        code, column_type = draw.one_of((f"int({seconds})", "integer"), (f"round({seconds} / 3600, 4)", "real"))
        updated.append(Value("elapsed", column_type, ("clock: elapsed",), code))

    line_values = None
    if key.can_be_referred_to and draw.chance(0.4):
        line_values = _named(Names(), [values.for_insert() for _ in range(draw.one_of(0, 1, 1))])
    names = Names()
    return Table(
        noun,
        key,
        owner_column,
        has_foreign_keys=draw.chance(0.65),
        inserted=_named(names, inserted),
        updated=_named(names, updated),
        updates_status=updates_status,
        line_values=line_values,
        line_column=draw.weighted({f"{noun}_id": 7, "parent_id": 1, "head": 1}),
        mail=values.prose() if draw.chance(0.25) else None,
        audit=draw.weighted({"": 7, "tool": 2, "trigger": 1}),
        touch=draw.weighted({"": 6, "tool": 3, "trigger": 1}),
        balance=draw.weighted({"": 8, "tool": 1.5, "trigger": 0.5}),
    )


def trigger(draw: Draw, name: str, event: str, table: str, statement: str) -> str:
    """Return the SQL of a row trigger that runs after the event."""
    head = f"CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW"
    if draw.kind == "sqlite":
        return f"{head} BEGIN {statement}; END"
    function = f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {statement}; RETURN NULL; END $$"
    return f"{function};\n{head} EXECUTE FUNCTION {name}()"


def insert(table: str, row: dict[str, object]) -> str:
    return f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join(map(repr, row.values()))})"


def _column(draw: Draw, value: Value) -> str:
    default = f" DEFAULT {value.default}" if value.default else ""
    return f"{value.name} {draw.column_type(value.type)}{default}"


def _create(name: str, columns: list[str]) -> str:
    return f"CREATE TABLE {name} (\n    " + ",\n    ".join(columns) + "\n)"


def _create_table(draw: Draw, table: Table, customers: Key) -> str:
    key = table.key
    owner = f"{table.owner_column} {draw.column_type(customers.type)}"
    if key.style == "the customer's":
        owner += " PRIMARY KEY"
    if table.has_foreign_keys:
        owner += " REFERENCES customers"
    columns = [f"{key.column} {key.definition}"] if key.definition else []
    columns += [owner, f"cents integer CHECK (cents < {MOST_CENTS})", "status text DEFAULT 'open'"]
    columns += [_column(draw, value) for value in table.inserted + table.updated]
    if table.touch:
        columns.append(f"updated_at {draw.column_type('timestamp')} DEFAULT CURRENT_TIMESTAMP")
    if key.style == "composite":
        columns.append(f"PRIMARY KEY ({table.owner_column}, code)")
    return _create(table.name, columns)


def _create_lines(draw: Draw, table: Table) -> str:
    parent = f"{table.line_column} {draw.column_type(table.key.type)}"
    if table.has_foreign_keys:
        parent += f" REFERENCES {table.name}"
    columns = [f"id {serial_definition(draw)}", parent, "item text", f"cents integer CHECK (cents < {MOST_CENTS})"]
    return _create(table.lines, columns + [_column(draw, value) for value in table.line_values or ()])


def _seed(table: Table, customers: Key, index: int) -> str:
    row: dict[str, object] = {table.owner_column: customers.seeds[index], "cents": 1000 * (index + 1)}
    if table.key.style != "serial":
        row[table.key.column] = table.key.seeds[index]
    if table.touch:
        row["updated_at"] = _LONG_AGO
    if any(value.name == "opened" for value in table.inserted):
        row["opened"] = _LONG_AGO
    if not table.updates_status and table.updated[0].type == "text":
        row[table.updated[0].name] = f"earlier-{index}"
    return insert(table.name, row)


def _triggers(draw: Draw, table: Table, customers: Key) -> list[str]:
    name, key = table.name, table.key.column
    triggers = []
    if table.audit == "trigger":
        for action, event, row in (
            ("insert", "INSERT", "new"),
            ("update", "UPDATE OF status, cents", "new"),
            ("delete", "DELETE", "old"),
        ):
            statement = f"INSERT INTO audit_log (entity, entity_id, action) VALUES ('{name}', {row}.{key}, '{action}')"
            triggers.append(trigger(draw, f"{name}_audit_{action}", event, name, statement))
    if table.touch == "trigger":
        statement = f"UPDATE {name} SET updated_at = CURRENT_TIMESTAMP WHERE {key} = new.{key}"
        triggers.append(trigger(draw, f"{name}_touch", "UPDATE OF status, cents", name, statement))
    if table.balance == "trigger":
        statement = (
            f"UPDATE customers SET balance = balance + new.cents WHERE {customers.column} = new.{table.owner_column}"
        )
        triggers.append(trigger(draw, f"{name}_balance", "INSERT", name, statement))
    return triggers


def table_sql(draw: Draw, table: Table, customers: Key) -> list[str]:
    statements = [_create_table(draw, table, customers)]
    if table.line_values is not None:
        statements.append(_create_lines(draw, table))
    statements += [_seed(table, customers, index) for index in range(SEEDED_ROWS)]
    statements.append(insert("counters", {"name": table.name, "value": SEEDED_ROWS}))
    return statements + _triggers(draw, table, customers)
