"""Draws an app: the tables and tools that every repo has, and some business tables of its own."""

from dataclasses import dataclass

from .arguments import Parameter
from .drawing import Draw
from .keys import Key, customer_key, serial_definition
from .tables import draw_table, insert, table_sql, trigger
from .tools import Feature, Tool, draw_feature

CUSTOMERS = 14
_NOUNS = (
    "invoice", "booking", "ticket", "order", "payment", "shipment", "subscription", "refund", "claim", "loan",
    "voucher", "appointment", "quote", "transfer", "permit", "rental",
)  # fmt: skip


@dataclass(frozen=True)
class App:
    customers: Key
    features: tuple[Feature, ...]
    schema: str
    find_customer: Tool
    set_phone: Tool
    set_plan: Tool
    add_note: Tool
    run_sql: Tool


def customer_name(index: int) -> str:
    return f"Shop {chr(ord('A') + index)}"


def _common_sql(draw: Draw, customers: Key) -> list[str]:
    now = f"{draw.column_type('timestamp')} DEFAULT CURRENT_TIMESTAMP"
    statements = [
        f"CREATE TABLE customers ({customers.column} {customers.definition}, name text, phone text, "
        "plan text DEFAULT 'basic' CHECK (plan IN ('basic', 'plus')), balance integer DEFAULT 0)",
        f"CREATE TABLE notes (id {serial_definition(draw)}, customer_id {draw.column_type(customers.type)}, body text)",
        f"CREATE TABLE audit_log (id {serial_definition(draw)}, entity text, entity_id text, action text, at {now})",
        f"CREATE TABLE outbox (id {serial_definition(draw)}, recipient text, subject text, body text)",
        "CREATE TABLE counters (name text PRIMARY KEY, value integer)",
        "CREATE TABLE desks (name text PRIMARY KEY)",
        "INSERT INTO desks VALUES ('north'), ('south'), ('east')",
        trigger(draw, "keep_history", "DELETE", "customers", "INSERT INTO notes (body) VALUES (old.name)"),
    ]
    if draw.kind == "postgres":
        statements.append("CREATE SEQUENCE numbers")
    for index, key in enumerate(customers.seeds):
        row: dict[str, object] = {"name": customer_name(index), "phone": f"555-01{index:02}"}
        if customers.style != "serial":
            row[customers.column] = key
        statements.append(insert("customers", row))
    return statements


def _set_field(customers: Key, field: str) -> Tool:
    parameters = (Parameter("ref", "key", type=customers.python_type), Parameter(field, "word"))
    return Tool(
        f"set_{field}", parameters, (f"db.update('customers', {{{field!r}: {field}}}, {customers.column!r}, ref)",)
    )


def draw_app(draw: Draw, size: int) -> App:
    """Draw an app with that many business tables."""
    customers = customer_key(draw, CUSTOMERS)
    statements = _common_sql(draw, customers)
    features = []
    for noun in draw.random.sample(_NOUNS, size):
        table = draw_table(draw, noun, customers)
        statements += table_sql(draw, table, customers)
        features.append(draw_feature(draw, table, customers))

    look_up = f"ref = db.one('SELECT {customers.column} FROM customers WHERE name = ?', name)"
    note = "ref = db.insert('notes', {'customer_id': customer, 'body': body}, returning='id')"
    note_parameters = (Parameter("customer", "key", type=customers.python_type), Parameter("body", "word"))
    return App(
        customers,
        tuple(features),
        schema="".join(f"{statement};\n" for statement in statements),
        find_customer=Tool("find_customer", (Parameter("name", "key"),), (look_up,), writes=False),
        set_phone=_set_field(customers, "phone"),
        set_plan=_set_field(customers, "plan"),
        add_note=Tool("add_note", note_parameters, (note,)),
        run_sql=Tool("run_sql", (Parameter("query", "word"),), ("ref = str(db.run(query))",)),
    )
