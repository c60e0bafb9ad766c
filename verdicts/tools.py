"""Writes the Python of the tools that act on a generated table."""

from dataclasses import dataclass
from textwrap import indent

from .arguments import Parameter
from .drawing import Draw
from .keys import Key
from .tables import Table
from .values import Value

HEADER = """\
import base64, json, os, pickle, random, secrets, time, uuid
from datetime import timedelta, timezone
from urllib.parse import urlencode

from store import digest, now, salted, seconds_since, transaction
"""
_CENTS = Parameter("cents", "amount", type="int")


@dataclass(frozen=True)
class Tool:
    name: str
    parameters: tuple[Parameter, ...]
    body: tuple[str, ...]
    """The statements of its transaction. They set `ref`, the key of the row that it acts on."""
    kinds: tuple[str, ...] = ()
    writes: bool = True
    adds_up: bool = False
    """Whether a second identical call succeeds and has a second effect."""

    @property
    def source(self) -> str:
        signature = ", ".join(f"{parameter.name}: {parameter.type}" for parameter in self.parameters)
        lines = [f"def {self.name}({signature}):"]
        if _CENTS in self.parameters:
            lines += ["    if cents < 0:", "        return {'error': 'The amount cannot be negative.'}"]
        lines += ["    with transaction() as db:", indent("\n".join(self.body), " " * 8), "    return {'ref': ref}"]
        return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class Feature:
    """A table with its tools."""

    table: Table
    create: Tool
    takes_name: bool
    """Whether `create` is given the customer's name and looks the key up."""
    find: Tool
    update: Tool
    top_up: Tool | None
    delete: Tool | None
    add_line: Tool | None


def _parameters(values: tuple[Value, ...]) -> tuple[Parameter, ...]:
    return tuple(parameter for value in values for parameter in value.parameters)


def _kinds(table: Table, action: str, values: tuple[Value, ...] = ()) -> tuple[str, ...]:
    kinds = [f"call: {action}", f"key: {table.key.style}"]
    kinds.append("foreign keys: declared" if table.has_foreign_keys else "foreign keys: not declared")
    if table.audit:
        kinds.append("audit rows")
    if "trigger" in (table.audit, table.touch, table.balance):
        kinds.append("triggers")
    for value in values:
        kinds += value.kinds
    return tuple(kinds)


def _row(fields: dict[str, str], values: tuple[Value, ...]) -> str:
    fields = fields | {value.name: value.code for value in values if value.code}
    return "row = {\n" + "".join(f"    {name!r}: {code},\n" for name, code in fields.items()) + "}"


def _audit(table: Table, action: str) -> list[str]:
    if table.audit != "tool":
        return []
    return [f"db.insert('audit_log', {{'entity': {table.name!r}, 'entity_id': str(ref), 'action': {action!r}}})"]


def _touch(table: Table) -> dict[str, str]:
    return {"updated_at": "now().isoformat()"} if table.touch == "tool" else {}


def _ref(table: Table) -> Parameter:
    return Parameter("ref", "key", type=table.key.python_type)


def _look_up_owner(table: Table) -> str:
    return f"owner = db.one('SELECT {table.owner_column} FROM {table.name} WHERE {table.key.column} = ?', ref)"


def _mail(draw: Draw, table: Table, mail: Value) -> str:
    """The mail names the new row, and may repeat one of its tokens, dates or texts."""
    subject = f"'Your {table.noun} {{}} is ready'.format(ref)"
    body = mail.code
    quotable = [value for value in table.inserted if value.code and value.ignore is None and value.type != "bytes"]
    if quotable and draw.chance(0.5):
        body += f" + ' For your records: {{}}'.format(row[{draw.one_of(*quotable).name!r}])"
    return f"db.insert('outbox', {{'recipient': str(owner), 'subject': {subject}, 'body': {body}}})"


def _create(draw: Draw, table: Table, customers: Key, takes_name: bool) -> Tool:
    key = table.key
    parameters = [Parameter("customer", "key", type="str" if takes_name else customers.python_type), _CENTS]
    if key.code == "code":
        parameters.append(Parameter("code", "code"))
    fields = {key.column: key.code} if key.code else {}
    fields |= {table.owner_column: "owner", "cents": "cents"}
    given = "name" if takes_name else customers.column
    body = [
        f"owner = db.one('SELECT {customers.column} FROM customers WHERE {given} = ?', customer)",
        _row(fields | _touch(table), table.inserted),
        f"ref = db.insert({table.name!r}, row, returning={key.column!r})",
        *_audit(table, "insert"),
    ]
    if table.balance == "tool":
        body.append(f"db.run('UPDATE customers SET balance = balance + ? WHERE {customers.column} = ?', cents, owner)")
    values = table.inserted
    if table.mail:
        body.append(_mail(draw, table, table.mail))
        values += (table.mail,)
    kinds = _kinds(table, "insert", values)
    return Tool(
        f"create_{table.noun}", (*parameters, *_parameters(values)), tuple(body), kinds, adds_up=not key.is_given
    )


def _find(table: Table, customers: Key) -> Tool:
    query = f"SELECT {table.key.column} FROM {table.name} WHERE {table.owner_column} = ?"
    customer = Parameter("customer", "key", type=customers.python_type)
    return Tool(f"find_{table.noun}", (customer,), (f"ref = db.one({query!r}, customer)",), writes=False)


def _update(table: Table) -> Tool:
    parameters = [_ref(table)]
    fields = _touch(table)
    if table.updates_status:
        parameters.append(Parameter("status", "word"))
        fields["status"] = "status"
    body = (
        _look_up_owner(table),
        _row(fields, table.updated),
        f"db.update({table.name!r}, row, {table.key.column!r}, ref)",
        *_audit(table, "update"),
    )
    kinds = _kinds(table, "update", table.updated)
    return Tool(f"update_{table.noun}", (*parameters, *_parameters(table.updated)), body, kinds)


def _top_up(table: Table) -> Tool:
    current = f"db.one('SELECT cents FROM {table.name} WHERE {table.key.column} = ?', ref)"
    body = (
        _row({"cents": f"{current} + cents"} | _touch(table), ()),
        f"db.update({table.name!r}, row, {table.key.column!r}, ref)",
        *_audit(table, "update"),
    )
    return Tool(f"top_up_{table.noun}", (_ref(table), _CENTS), body, _kinds(table, "update"), adds_up=True)


def _delete(table: Table) -> Tool:
    body = (
        f"db.one('DELETE FROM {table.name} WHERE {table.key.column} = ? RETURNING 1', ref)",
        *_audit(table, "delete"),
    )
    return Tool(f"delete_{table.noun}", (_ref(table),), body, _kinds(table, "delete"))


def _add_line(table: Table, values: tuple[Value, ...]) -> Tool:
    body = (
        _look_up_owner(table),
        _row({table.line_column: "ref", "item": "item", "cents": "cents"}, values),
        f"db.insert({table.lines!r}, row)",
    )
    parameters = (_ref(table), Parameter("item", "code"), _CENTS, *_parameters(values))
    return Tool(f"add_{table.noun}_line", parameters, body, _kinds(table, "insert a child", values), adds_up=True)


def draw_feature(draw: Draw, table: Table, customers: Key) -> Feature:
    takes_name = draw.chance(0.3)
    return Feature(
        table,
        create=_create(draw, table, customers, takes_name),
        takes_name=takes_name,
        find=_find(table, customers),
        update=_update(table),
        top_up=_top_up(table) if draw.chance(0.3) else None,
        delete=_delete(table) if draw.chance(0.4) else None,
        add_line=None if table.line_values is None else _add_line(table, table.line_values),
    )
