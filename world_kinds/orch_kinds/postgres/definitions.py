"""A database's schema and rights, as rows of type, table, name and definition.

The server writes each definition itself, so two ways to type one are no difference. Most are read only when
`schema.DIGEST` shows that the catalog was written to. The rest leave no trace there, and are read at every look.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .cluster import Connection

Definition = tuple[str, ...]

_OWN_NAME = re.compile(r"orch_[0-9a-f]{12}_[a-z]+\d*")
"""The name of a role or a database of orch's, which differs between leases."""

# A right that was never granted or revoked is stored as null, and one that was put back as the default spelt out. So
# only what differs from the default is listed.
_IN_CATALOG = """
    WITH members AS (SELECT classid, objid FROM pg_depend WHERE deptype = 'e' AND objid >= 16384),
    spaces AS (
        SELECT *, CASE nspname WHEN 'public' THEN '' ELSE nspname || '.' END AS prefix FROM pg_namespace
        WHERE nspname !~ '^(pg_|_orch$|information_schema$)'),
    classes AS (
        SELECT c.*, s.prefix || c.relname AS name FROM pg_class c JOIN spaces s ON s.oid = c.relnamespace
        WHERE ('pg_class'::regclass::oid, c.oid) NOT IN (TABLE members)),
    tables AS (SELECT * FROM classes WHERE relkind IN ('r', 'p', 'f', 'v', 'm')),
    columns AS (
        SELECT a.*, t.name AS owner, t.relkind FROM pg_attribute a JOIN tables t ON t.oid = a.attrelid
        WHERE a.attnum > 0 AND NOT a.attisdropped),
    sequences AS (
        SELECT c.*, coalesce((
            SELECT min(t.name) FROM pg_depend d JOIN tables t ON t.oid = d.refobjid
            WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype IN ('a', 'i')), '') AS owner
        FROM classes c WHERE relkind = 'S'),
    routines AS (
        SELECT p.*, p.oid::regprocedure::text AS name FROM pg_proc p JOIN spaces s ON s.oid = p.pronamespace
        WHERE p.oid >= 16384 AND ('pg_proc'::regclass::oid, p.oid) NOT IN (TABLE members)),
    types AS (
        SELECT t.*, s.prefix || t.typname AS name FROM pg_type t JOIN spaces s ON s.oid = t.typnamespace
        WHERE t.oid >= 16384 AND ('pg_type'::regclass::oid, t.oid) NOT IN (TABLE members)
        AND (t.typtype IN ('e', 'd', 'r') OR t.typrelid IN (SELECT oid FROM classes WHERE relkind = 'c'))),
    guarded (owner, name, acl, sort, role) AS (
        SELECT name, name, relacl, 'r'::"char", relowner FROM tables
        UNION ALL SELECT owner, owner || '.' || attname, attacl, 'c', 0 FROM columns
        UNION ALL SELECT owner, name, relacl, 's', relowner FROM sequences
        UNION ALL SELECT '', name, proacl, 'f', proowner FROM routines
        UNION ALL SELECT '', 'type ' || name, typacl, 'T', typowner FROM types
        UNION ALL SELECT '', 'schema ' || nspname, nspacl, 'n', nspowner FROM spaces),
    rights AS (
        SELECT g.owner, g.name, r.grantee, r.privilege_type, r.is_grantable, sum(r.sign) AS sign FROM guarded g,
            LATERAL (SELECT *, 1 AS sign FROM aclexplode(nullif(g.acl, '{}'))
                     UNION ALL SELECT *, -1 FROM aclexplode(nullif(acldefault(g.sort, g.role), '{}'))) r
        WHERE g.acl IS NOT NULL GROUP BY 1, 2, 3, 4, 5 HAVING sum(r.sign) <> 0)

    SELECT 'schema'::text, ''::text, nspname::text, ''::text FROM spaces
    UNION ALL SELECT 'extension', '', extname, extversion FROM pg_extension
    UNION ALL SELECT CASE WHEN relkind IN ('v', 'm') THEN 'view' ELSE 'table' END, name, name, concat_ws(' ',
        CASE relkind WHEN 'm' THEN 'MATERIALIZED' WHEN 'f' THEN 'FOREIGN' END,
        CASE relpersistence WHEN 'u' THEN 'UNLOGGED' END,
        CASE WHEN relrowsecurity THEN 'ROW LEVEL SECURITY' END, CASE WHEN relforcerowsecurity THEN 'FORCED' END,
        CASE WHEN relreplident NOT IN ('d', 'n') THEN 'REPLICA IDENTITY ' || relreplident::text END,
        (SELECT 'OF ' || string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) FROM pg_inherits
         WHERE inhrelid = t.oid),
        pg_get_expr(relpartbound, oid), 'PARTITION BY ' || pg_get_partkeydef(oid),
        'WITH ' || (SELECT string_agg(option, ', ' ORDER BY option) FROM unnest(reloptions) AS option),
        CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(oid) END,
        'OWNER ' || nullif(substring(pg_get_userbyid(relowner) FROM '^(?!orch_[0-9a-f]{12}_).*'), '')) FROM tables t
    UNION ALL SELECT 'column', owner, attname, concat_ws(' ', format_type(atttypid, atttypmod),
        (SELECT 'COLLATE ' || collname FROM pg_collation WHERE oid = attcollation AND collname <> 'default'),
        CASE WHEN attnotnull THEN 'NOT NULL' END,
        CASE attidentity WHEN 'a' THEN 'ALWAYS AS IDENTITY' WHEN 'd' THEN 'BY DEFAULT AS IDENTITY' END,
        (SELECT CASE attgenerated WHEN '' THEN 'DEFAULT ' WHEN 's' THEN 'STORED AS ' ELSE 'AS ' END
            || pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum)))
        FROM columns WHERE relkind NOT IN ('v', 'm')
    UNION ALL SELECT 'constraint', t.name, conname, pg_get_constraintdef(c.oid)
        FROM pg_constraint c JOIN tables t ON t.oid = conrelid WHERE contype NOT IN ('n', 't')
    UNION ALL SELECT 'index', t.name, i.relname, pg_get_indexdef(indexrelid)
        FROM pg_index JOIN tables t ON t.oid = indrelid JOIN pg_class i ON i.oid = indexrelid
        WHERE indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))
    UNION ALL SELECT 'trigger', t.name, CASE WHEN tgisinternal THEN conname ELSE tgname END, concat_ws(' ',
        CASE WHEN NOT tgisinternal THEN pg_get_triggerdef(g.oid) END,
        CASE tgenabled WHEN 'D' THEN 'DISABLED' WHEN 'R' THEN 'ON REPLICAS' WHEN 'A' THEN 'ALWAYS' END)
        FROM pg_trigger g JOIN tables t ON t.oid = tgrelid LEFT JOIN pg_constraint c ON c.oid = tgconstraint
        WHERE tgname <> '_orch_journal' AND (NOT tgisinternal OR tgenabled <> 'O')
    UNION ALL SELECT 'rule', t.name, rulename,
        concat(pg_get_ruledef(r.oid), CASE WHEN ev_enabled IN ('D', 'R') THEN ' DISABLED' END)
        FROM pg_rewrite r JOIN tables t ON t.oid = ev_class WHERE rulename <> '_RETURN'
    UNION ALL SELECT 'policy', t.name, polname, concat_ws(' ', CASE WHEN NOT polpermissive THEN 'RESTRICTIVE' END,
        'FOR ' || CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                              WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
        (SELECT 'TO ' || string_agg(role, ', ' ORDER BY role)
         FROM (SELECT coalesce(nullif(id, 0)::regrole::text, 'PUBLIC') FROM unnest(polroles) AS id) AS roles (role)),
        'USING ' || pg_get_expr(polqual, polrelid), 'WITH CHECK ' || pg_get_expr(polwithcheck, polrelid))
        FROM pg_policy JOIN tables t ON t.oid = polrelid
    UNION ALL SELECT 'sequence', owner, name, concat_ws(' ', format_type(seqtypid, NULL), 'START', seqstart,
        'INCREMENT', seqincrement, 'MINVALUE', seqmin, 'MAXVALUE', seqmax, CASE WHEN seqcycle THEN 'CYCLE' END)
        FROM sequences s JOIN pg_sequence ON seqrelid = s.oid
    UNION ALL SELECT 'function', '', name, CASE prokind WHEN 'a' THEN 'AGGREGATE' ELSE pg_get_functiondef(oid) END
        FROM routines
    UNION ALL SELECT 'type', '', name, concat_ws(' ', format_type(nullif(typbasetype, 0), typtypmod),
        CASE WHEN typnotnull THEN 'NOT NULL' END, 'DEFAULT ' || typdefault,
        (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
        (SELECT string_agg(pg_get_constraintdef(oid), ' ' ORDER BY conname) FROM pg_constraint WHERE contypid = t.oid),
        (SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute
         WHERE attrelid = t.typrelid AND NOT attisdropped)) FROM types t
    UNION ALL SELECT CASE WHEN sign > 0 THEN 'grant' ELSE 'revoke' END, owner,
        concat(privilege_type, ' ON ', name, CASE WHEN sign > 0 THEN ' TO ' ELSE ' FROM ' END,
               coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC')),
        CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END FROM rights
    UNION ALL SELECT 'grant', '', concat_ws(' ', 'DEFAULT PRIVILEGES', defaclobjtype::text, nspname), defaclacl::text
        FROM pg_default_acl LEFT JOIN pg_namespace n ON n.oid = defaclnamespace
    UNION ALL SELECT 'comment', coalesce(t.name, ''), pg_describe_object(classoid, objoid, objsubid), description
        FROM pg_description LEFT JOIN tables t ON (classoid, objoid) = ('pg_class'::regclass, t.oid)
        WHERE objoid >= 16384 AND classoid <> 'pg_extension'::regclass AND (classoid, objoid) NOT IN (TABLE members)
"""

OUTSIDE_CATALOG = """
    SELECT ARRAY(
        SELECT ARRAY['setting', '', split_part(setting, '=', 1), setting]
        FROM pg_db_role_setting, unnest(setconfig) AS setting WHERE setdatabase = d.oid OR setrole = d.datdba
        UNION ALL SELECT ARRAY['setting', '', 'CONNECTION LIMIT', datconnlimit::text]
        UNION ALL SELECT ARRAY['grant', '', concat(privilege_type, ' ON DATABASE TO ',
            coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC')), ''] FROM aclexplode(nullif(datacl, '{}'))
        UNION ALL SELECT ARRAY['grant', '', concat(roleid::regrole, ' TO ', member::regrole), '']
        FROM pg_auth_members WHERE d.datdba IN (roleid, member)
        UNION ALL SELECT ARRAY['large object', '', encode(sha256(lo_get(oid)), 'hex'), '']
        FROM pg_largeobject_metadata WHERE pg_has_role(lomowner, 'USAGE')
    ) FROM pg_database d WHERE datname = current_database()
"""
"""An expression for the database's own settings and rights, and for its large objects, each named by its content."""

POSITIONS = """
    SELECT json_object_agg(seqrelid::regclass::text, pg_sequence_last_value(seqrelid))
    FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid
    WHERE relpersistence <> 't' AND seqincrement > 0 AND has_sequence_privilege(seqrelid, 'SELECT')
"""
"""An expression for the last value that each sequence gave. It is null if one has given none since it was started."""

_FILLED_VIEWS = """
    SELECT concat(nullif(schemaname, 'public') || '.', matviewname), format('%I.%I', schemaname, matviewname)
    FROM pg_matviews WHERE ispopulated
"""


def in_catalog(connection: Connection) -> list[Definition]:
    with connection.transaction(force_rollback=True):
        connection.execute("SET LOCAL search_path = public; SET LOCAL jit = off")  # the path decides how names read
        return evened(connection.execute(_IN_CATALOG).fetchall())


def view_contents(connection: Connection) -> dict[str, str]:
    """Return a digest of each materialized view's rows. A refresh always writes to the catalog."""
    digests = {}
    for name, sql in connection.execute(_FILLED_VIEWS).fetchall():
        query = f"SELECT concat(sum(hashtextextended(ROW(t.*)::text, 0))) FROM {sql} AS t"
        digests[name] = connection.execute(query).fetchall()[0][0]
    return digests


def refreshed(before: Mapping[str, str], after: Mapping[str, str]) -> list[Definition]:
    """A view's rows follow from the tables, which are compared. What is left to tell is that it took them up."""
    return [("contents", name, name, "refreshed") for name in after if after[name] != before.get(name)]


def evened(rows: Iterable[Sequence[str | None]]) -> list[Definition]:
    """Return definitions that read the same in every lease."""
    return sorted(tuple(_OWN_NAME.sub("owner", value or "") for value in row) for row in rows)


def counters_set_back(
    connection: Connection, before: Mapping[str, int | None], after: Mapping[str, int | None]
) -> Iterator[Definition]:
    """A sequence moves on with every insert, which is no change. One that goes back would give an old key again."""
    for name, position in after.items():
        earlier = before.get(name)
        if earlier is None:
            continue
        if position is None:
            position = connection.execute(f"SELECT last_value - 1 FROM {name}").fetchall()[0][0]
        if position < earlier:
            yield "counter", "", name, "set back"
