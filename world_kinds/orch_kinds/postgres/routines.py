"""The guard's third layer: what a query would run.

A read-only transaction does not stop `pg_advisory_lock`, `set_config` or `pg_terminate_backend`, and a function's own
label proves nothing. So every name in the query is looked up, and views, domains and function bodies are
followed in turn.
"""

import re
from collections.abc import Iterator

from orchestrator.plugin import WorldQueryRejected, sql_tokens

from .cluster import Connection

_HARMLESS = re.compile(
    r"random(_normal)?|clock_timestamp|timeofday|gen_random_\w+|uuid_generate_\w+|uuidv\d|gen_salt|pg_sleep\w*"
    r"|array_(shuffle|sample)|bernoulli|system|current_query|currval|lastval|lo_get|pg_sequence_last_value"
    r"|pg_\w+_size|pg_partition_\w+|pg_lock_status|pg_stat_get_\w+|pg_is_in_recovery|pg_last_\w+|pg_current_wal_\w+"
    r"|pg_blocking_pids|pg_xact_status|pg_xact_commit_timestamp|pg_get_sequence_data"
)
# Labelled stable, yet they take a transaction id, or run queries that are not in the text.
_MISLABELLED = re.compile(r"txid_current|pg_current_xact_id|\w+_to_xml\w*|crosstab\d?|connectby")
# What a read-only transaction allows, and either a rollback does not undo or the text does not show.
_IN_A_BODY = {
    "EXECUTE": "builds SQL as it runs",
    "NOTIFY": "notifies",
    "LISTEN": "listens",
    "LOCK": "locks a table",
    "DO": "runs a DO block",
    **dict.fromkeys(("ANALYZE", "ANALYSE"), "rewrites statistics"),
    **dict.fromkeys(("PREPARE", "DEALLOCATE", "DISCARD"), "changes the session"),
}
_BEFORE_A_STATEMENT = (";", "BEGIN", "THEN", "ELSE", "LOOP", "QUERY", "IN", "FOR", "ATOMIC")
_FUNCTIONS = """
    SELECT p.oid, p.proname, p.provolatile = 'v', l.lanname, p.oid < 16384,
        CASE WHEN p.oid >= 16384 AND l.lanname IN ('sql', 'plpgsql') THEN
            concat_ws(chr(10), coalesce(nullif(p.prosrc, ''), pg_get_functiondef(p.oid)),
                      pg_get_expr(p.proargdefaults, 0))
        ELSE (SELECT concat_ws('() ', aggtransfn, aggfinalfn, '') FROM pg_aggregate
              WHERE aggfnoid = p.oid AND p.oid >= 16384) END
    FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
    WHERE (p.proname = ANY($1::name[])
           -- This one is orch's, in place of the server's own; see clock.py.
           AND (p.pronamespace, p.proname) <> ('pg_catalog'::regnamespace, 'pg_last_xact_replay_timestamp'))
        OR (p.proname = ANY($2::name[]) AND 1 BETWEEN p.pronargs - p.pronargdefaults AND p.pronargs)
        OR p.oid IN (SELECT oprcode FROM pg_operator WHERE oid >= 16384 AND strpos($4, oprname) > 0)
        OR p.oid IN (SELECT castfunc FROM pg_cast c JOIN pg_type t ON t.oid = c.casttarget
                     WHERE c.oid >= 16384 AND t.typname = ANY($3::name[]))
"""
_DEFINITIONS = """
    SELECT oid, 'the view ' || relname, pg_get_viewdef(oid) FROM pg_class
    WHERE oid >= 16384 AND relkind = 'v' AND relname = ANY($1::name[])
    UNION ALL
    SELECT t.oid, 'the domain ' || typname, concat_ws(' ', format_type(typbasetype, NULL),
        (SELECT string_agg(pg_get_constraintdef(c.oid), ' ') FROM pg_constraint c WHERE contypid = t.oid))
    FROM pg_type t WHERE t.oid >= 16384 AND typtype = 'd' AND typname = ANY($1::name[])
"""


def _name(text: str, unicode_escapes: bool) -> str:
    if not text.startswith('"'):
        return re.sub(r"[A-Z]", lambda letter: letter[0].lower(), text)
    name = text[1:-1].replace('""', '"')
    escape = r"\\(\+[0-9a-fA-F]{6}|[0-9a-fA-F]{4})"
    return re.sub(escape, lambda code: chr(min(int(code[1], 16), 0x10FFFF)), name) if unicode_escapes else name


def _names(words: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each name, with how it is used: as a `call`, as a `field` (`row.f` calls `f(row)`), or `plain`."""
    padded = ["", "", *words, ""]
    for index, word in enumerate(words):
        if word[0] == '"' or word[0] == "_" or (word[0].isalpha() and not word.endswith("'")) or not word.isascii():
            earlier, previous, _, following = padded[index : index + 4]
            name = _name(word, previous == "&").encode(errors="replace").decode()
            if following == "(" or (earlier, previous) in ((")", "."), ("]", ".")):
                yield name, "call"
            elif previous == ".":
                yield name, "field"
            else:
                yield name, "plain"


def vet(connection: Connection, sql: str) -> None:
    """Raise `WorldQueryRejected` if running a query could do more than read."""
    seen: set[int] = set()
    waiting = [(sql, "the query")]
    while waiting:
        text, owner = waiting.pop()
        words = [token.text for token in sql_tokens(text, "postgres")]
        _vet_words([word.upper() for word in words], owner, is_body=text is not sql)
        names = set(_names(words))
        calls = [name for name, use in names if use == "call"]
        fields = [name for name, use in names if use == "field"]
        everything = [name for name, _ in names]
        if text is not sql and "transaction_read_only" in map(str.lower, everything):  # RESET lifts it before 16
            raise WorldQueryRejected(f"{owner} sets transaction_read_only, so it may do more than read")
        symbols = "".join(word if len(word) == 1 else " " for word in words)
        for oid, name, volatile, language, built_in, body in connection.execute(
            _FUNCTIONS, [calls, fields, everything, symbols]
        ).fetchall():
            if oid in seen:
                continue
            seen.add(oid)
            if body is not None:
                waiting.append((body, f"the function {name}"))
            elif not _HARMLESS.fullmatch(name) and (volatile or _MISLABELLED.fullmatch(name)):
                raise WorldQueryRejected(f"{owner} calls {name}(), which can do more than read")
            elif not built_in and language not in ("c", "internal"):
                raise WorldQueryRejected(f"{owner} calls {name}(), and orch cannot tell what {language} code does")
        for oid, name, body in connection.execute(_DEFINITIONS, [everything]).fetchall():
            if oid not in seen:
                seen.add(oid)
                waiting.append((body, name))


def _vet_words(words: list[str], owner: str, is_body: bool) -> None:
    if "UESCAPE" in words:
        raise WorldQueryRejected(f"{owner} has a UESCAPE, behind which any name could hide")
    if not is_body:
        return
    for previous, word in zip([";", *words], words, strict=False):
        if word in _IN_A_BODY and previous in _BEFORE_A_STATEMENT:
            raise WorldQueryRejected(f"{owner} {_IN_A_BODY[word]}, so it may do more than read")
