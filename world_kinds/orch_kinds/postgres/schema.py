"""Which tables a database has, and whether each is still as the baseline had it."""

from dataclasses import dataclass, replace

from orchestrator.plugin import Column, ColumnType, Table

from .cluster import Connection, quoted

# An extension's table counts if the agent owns it, as a queue's does. PostGIS's list of projections is not its data.
_USERS = r"""
    c.oid >= 16384 AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND n.nspname <> '_orch'
    AND (pg_has_role(c.relowner, 'USAGE') AND c.relname <> 'spatial_ref_sys'
         OR NOT EXISTS (SELECT FROM pg_depend d
                        WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e'))
"""
# The journal is whole for as long as a table has the same storage, the same columns and the same trigger. DDL writes
# a new version of a catalog row, which has another xmin; TRUNCATE gives the table another file.
_STAMPS = f"""
    SELECT c.oid, n.nspname, c.relname, c.relkind = 'r', coalesce(pg_partition_root(c.oid)::oid, c.oid), concat_ws(' ',
        c.relfilenode,
        (SELECT sum(a.xmin::text::bigint) FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0),
        (SELECT sum(d.xmin::text::bigint) FROM pg_attrdef d WHERE d.adrelid = c.oid),
        (SELECT t.xmin FROM pg_trigger t WHERE t.tgrelid = c.oid AND t.tgname = '_orch_journal'),
        (SELECT sum(i.xmin::text::bigint) FROM pg_inherits i WHERE i.inhrelid = c.oid),
        (SELECT sum(e.xmin::text::bigint) FROM pg_enum e),
        (SELECT sum(k.xmin::text::bigint) FROM pg_class k WHERE k.oid >= 16384 AND k.relkind = 'c'))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE {_USERS} ORDER BY c.oid
"""
DIGEST = """
    SELECT concat(count(*), ' ', sum(xmin::text::bigint)) FROM (
        SELECT xmin FROM pg_class WHERE oid >= 16384 UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid >= 16384
        UNION ALL SELECT xmin FROM pg_trigger UNION ALL SELECT xmin FROM pg_inherits UNION ALL SELECT xmin FROM pg_enum
        UNION ALL SELECT xmin FROM pg_namespace UNION ALL SELECT xmin FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND objid >= 16384 AND deptype = 'e'
        UNION ALL SELECT xmin FROM pg_constraint UNION ALL SELECT xmin FROM pg_attrdef
        UNION ALL SELECT xmin FROM pg_policy UNION ALL SELECT xmin FROM pg_default_acl
        UNION ALL SELECT xmin FROM pg_sequence UNION ALL SELECT xmin FROM pg_extension
        UNION ALL SELECT xmin FROM pg_rewrite WHERE oid >= 16384 UNION ALL SELECT xmin FROM pg_proc WHERE oid >= 16384
        UNION ALL SELECT xmin FROM pg_type WHERE oid >= 16384
        UNION ALL SELECT xmin FROM pg_description WHERE objoid >= 16384
    ) AS versions
"""
"""A digest of the catalogs that hold the schema. A deleted row lowers the count, and a new one has a higher xmin."""
_COLUMNS = """
    SELECT a.attrelid, a.attname, b.typname, b.typcategory, NOT a.attnotnull, a.atthasdef, a.attgenerated <> '',
        a.attidentity <> '' OR coalesce(pg_get_expr(d.adbin, d.adrelid) ~ '^nextval', false),
        CASE t.typtype WHEN 'd' THEN format_type(b.oid, t.typtypmod) ELSE format_type(t.oid, a.atttypmod) END,
        coalesce(pg_get_expr(d.adbin, d.adrelid), ''),
        ARRAY(SELECT e.enumlabel::text FROM pg_enum e WHERE e.enumtypid = b.oid ORDER BY e.enumsortorder), a.attnum
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
    WHERE a.attrelid = ANY($1::oid[]) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attrelid, a.attnum
"""
_KEYS = """
    SELECT indrelid, indisprimary, (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index
    WHERE indrelid = ANY($1::oid[]) AND indisunique AND indpred IS NULL
"""
_REFERENCES = """
    SELECT conrelid, unnest(conkey), confrelid, unnest(confkey) FROM pg_constraint
    WHERE contype = 'f' AND conrelid = ANY($1::oid[]) AND confrelid = ANY($1::oid[])
"""
# The check of a domain is told as a check of each column of that type.
_CHECKS = r"""
    SELECT conrelid, conname || ' ' || pg_get_constraintdef(oid) FROM pg_constraint
    WHERE contype = 'c' AND conrelid = ANY($1::oid[])
    UNION ALL
    SELECT a.attrelid, c.conname || ' ' || replace(pg_get_constraintdef(c.oid), 'VALUE', quote_ident(a.attname))
    FROM pg_attribute a JOIN pg_constraint c ON c.contypid = a.atttypid
    WHERE c.contype = 'c' AND a.attrelid = ANY($1::oid[]) ORDER BY 2
"""
_BY_NAME: dict[str, ColumnType] = {"int2": "integer", "int4": "integer", "int8": "integer", "date": "date"}
_BY_NAME |= {"timestamp": "timestamp", "timestamptz": "timestamp", "json": "json", "jsonb": "json", "bytea": "bytes"}
_BY_NAME |= {"money": "other"}
_BY_CATEGORY: dict[str, ColumnType] = {"N": "number", "S": "text", "B": "boolean"}


@dataclass(frozen=True)
class Relation:
    """A table as users see it: a partitioned one stands for all its partitions."""

    oid: int
    name: str
    sql: str
    leaves: dict[int, str]
    """The tables that hold its rows."""
    stamp: tuple[str, ...]

    @property
    def source(self) -> str:
        """The table as FROM takes it. A table that others inherit from has only its own rows."""
        return f"ONLY {self.sql}" if self.oid in self.leaves else self.sql


def relations(connection: Connection) -> dict[str, Relation]:
    rows = connection.execute(_STAMPS).fetchall()
    families: dict[int, list[tuple[int, str, bool, str]]] = {}
    for oid, schema, name, has_rows, root, stamp in rows:
        families.setdefault(root, []).append((oid, f"{quoted(schema)}.{quoted(name)}", has_rows, stamp))
    found = {}
    for oid, schema, name, *_ in rows:
        family = families.get(oid)
        if family:
            shown = name if schema == "public" else f"{schema}.{name}"
            leaves = {member: sql for member, sql, has_rows, _ in family if has_rows}
            stamp = tuple(f"{member} {stamp}" for member, *_, stamp in family)
            found[shown] = Relation(oid, shown, f"{quoted(schema)}.{quoted(name)}", leaves, stamp)
    return found


def describe(connection: Connection, found: dict[str, Relation]) -> dict[str, Table]:
    tables = {relation.oid: name for name, relation in found.items()}
    oids = [list(tables)]
    rows = connection.execute(_COLUMNS, oids).fetchall()
    names = {(row[0], row[-1]): row[1] for row in rows}
    indexes = connection.execute(_KEYS, oids).fetchall()
    keys = {oid: tuple(names[oid, number] for number in numbers) for oid, primary, numbers in indexes if primary}
    unique = {(oid, numbers[0]) for oid, _, numbers in indexes if len(numbers) == 1}
    references = {
        (oid, number): (tables[other], names[other, to])
        for oid, number, other, to in connection.execute(_REFERENCES, oids)
    }
    columns: dict[int, list[Column]] = {oid: [] for oid in tables}
    for (
        oid,
        name,
        kind,
        category,
        nullable,
        has_default,
        computed,
        generated,
        declared,
        default,
        labels,
        number,
    ) in rows:
        place = (oid, number)
        type_ = _BY_NAME.get(kind) or _BY_CATEGORY.get(category, "other")
        counted = generated and not computed and type_ == "integer" and place not in references
        column = Column(name, type_, nullable, has_default, counted, computed, place in unique, references.get(place))
        columns[oid].append(replace(column, declared=declared, default=default, choices=tuple(labels)))
    checks: dict[int, tuple[str, ...]] = dict.fromkeys(tables, ())
    for oid, check in connection.execute(_CHECKS, oids):
        checks[oid] += (check,)
    return {name: Table(name, tuple(columns[oid]), keys.get(oid, ()), checks[oid]) for oid, name in tables.items()}
