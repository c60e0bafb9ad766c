"""A database's schema, as rows of type, table, name and definition. Grants are left out, as an agent can make none."""

from .server import Session

_QUERIES = (
    """SELECT 'table', table_name, table_name, CONCAT_WS(' ', table_type, engine, table_collation, create_options,
        NULLIF(table_comment, ''))
        FROM information_schema.tables WHERE table_schema = '{0}' AND table_type <> 'VIEW'""",
    """SELECT 'column', table_name, column_name, CONCAT_WS(' ', column_type, collation_name,
        IF(is_nullable = 'NO', 'NOT NULL', NULL), CONCAT('DEFAULT ', NULLIF(column_default, 'NULL')), NULLIF(extra, ''),
        NULLIF(generation_expression, ''), NULLIF(column_comment, ''))
        FROM information_schema.columns WHERE table_schema = '{0}'""",
    """SELECT 'index', table_name, index_name, CONCAT_WS(' ', IF(MIN(non_unique), NULL, 'UNIQUE'), MIN(index_type),
        GROUP_CONCAT(CONCAT_WS(' ', column_name, sub_part, IF(collation = 'D', 'DESC', NULL)) ORDER BY seq_in_index))
        FROM information_schema.statistics WHERE table_schema = '{0}' GROUP BY table_name, index_name""",
    """SELECT 'constraint', table_name, constraint_name, CONCAT(GROUP_CONCAT(column_name ORDER BY ordinal_position),
        ' REFERENCES ', MIN(referenced_table_name), ' ', GROUP_CONCAT(referenced_column_name ORDER BY ordinal_position))
        FROM information_schema.key_column_usage WHERE table_schema = '{0}' AND referenced_table_name IS NOT NULL
        GROUP BY table_name, constraint_name""",
    """SELECT 'constraint', table_name, CONCAT(constraint_name, ' actions'),
        CONCAT('ON UPDATE ', update_rule, ' ON DELETE ', delete_rule)
        FROM information_schema.referential_constraints WHERE constraint_schema = '{0}'""",
    """SELECT 'trigger', event_object_table, trigger_name, CONCAT_WS(' ', action_timing, event_manipulation,
        action_statement) FROM information_schema.triggers WHERE trigger_schema = '{0}'""",
    """SELECT 'view', table_name, table_name, CONCAT_WS(' ', view_definition, NULLIF(check_option, 'NONE'),
        security_type) FROM information_schema.views WHERE table_schema = '{0}'""",
    """SELECT LOWER(routine_type), '', routine_name, CONCAT_WS(' ', dtd_identifier, security_type, routine_definition)
        FROM information_schema.routines WHERE routine_schema = '{0}'""",
    """SELECT 'event', '', event_name, CONCAT_WS(' ', interval_value, interval_field, status, event_definition)
        FROM information_schema.events WHERE event_schema = '{0}'""",
)
_CHECKS_OF_MARIADB = """SELECT 'constraint', table_name, constraint_name, check_clause
    FROM information_schema.check_constraints WHERE constraint_schema = '{0}'"""
_CHECKS_OF_MYSQL = """SELECT 'constraint', table_name, constraint_name, CONCAT_WS(' ', check_clause, enforced)
    FROM information_schema.check_constraints JOIN information_schema.table_constraints
    USING (constraint_schema, constraint_name) WHERE constraint_schema = '{0}'"""


def definitions(admin: Session, database: str) -> list[tuple[str, ...]]:
    """Each lease's database has another name, which is taken out."""
    checks = _CHECKS_OF_MARIADB if admin.is_mariadb else _CHECKS_OF_MYSQL
    rows = [row for query in (*_QUERIES, checks) for row in admin.run(query.format(database))]
    return [tuple(value.replace(f"`{database}`.", "").replace(database, "world") for value in row) for row in rows]
