"""The front of the read-only guard: a check cannot change what is graded.

No parser agrees with an engine on every statement, so this part rejects only what it is sure of, and gives the
reason. The kind then runs the user's own text, never regenerated SQL, under the engine's enforcement.

1. The words: one statement, which starts as a read.
2. sqlglot's tree: no write, INTO or lock anywhere in it. A read that sqlglot cannot parse quickly goes on.
"""

import logging
import re
from functools import lru_cache
from itertools import accumulate

from orchestrator.errors import WorldQueryRejected

from .lexer import Dialect, Token, sql_tokens
from .mysql import objection

__all__ = ["one_read", "sql_tokens"]

_READS = ("SELECT", "WITH", "VALUES", "TABLE")
# Without one of these words the tree has nothing to veto, and sqlglot need not be loaded.
_SUSPECTS = {"INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "INTO", "FOR", "LOCK"}
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")
# sqlglot backtracks: without bounds, twenty joins or nested calls would take it minutes.
_NODES_PER_TOKEN, _DEEPEST = 20, 8


def one_read(sql: str, dialect: Dialect) -> str:
    """The statement's text, without a BOM or what follows its end. Raises `WorldQueryRejected`."""
    if not isinstance(sql, str) or _NOT_TEXT.search(sql):
        raise WorldQueryRejected("a query is text, with no NUL character or lone surrogate in it")
    return _one_read(sql.removeprefix("\ufeff"), dialect)


@lru_cache(maxsize=1024)
def _one_read(sql: str, dialect: Dialect) -> str:
    found = list(sql_tokens(sql, dialect))
    if dialect == "mysql" and any(token.text.startswith("/*") for token in found):
        raise WorldQueryRejected("the server may run what stands in a /*! … */ comment; write it without the comment")
    ends = [index for index, token in enumerate(found) if token.text == ";"]
    if ends and len(ends) != len(found) - ends[0]:
        raise WorldQueryRejected("this is more than one statement; a query is one read")
    first = next((token.text.upper() for token in found if token.text not in ("(", ";")), None)
    if first not in _READS:
        what = f"starts with {first[:30]}" if first else "is empty"
        raise WorldQueryRejected(f"a query starts with SELECT, WITH, VALUES or TABLE, and this one {what}")
    sql = sql[: found[ends[0]].start] if ends else sql
    if dialect == "mysql" and (reason := objection([token.text.upper() for token in found])):
        raise WorldQueryRejected(f"{reason}; a query can only read")
    if any(token.text.upper() in _SUSPECTS for token in found) and (reason := _veto(sql, dialect, found)):
        raise WorldQueryRejected(f"{reason}; a query can only read")
    return sql


def _veto(sql: str, dialect: Dialect, tokens: list[Token]) -> str | None:
    if max(accumulate((text == "(") - (text == ")") for text, _ in tokens)) > _DEEPEST:
        return None
    import sqlglot
    from sqlglot import exp

    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        tree = sqlglot.parse_one(sql, read=dialect, max_nodes=_NODES_PER_TOKEN * len(tokens))
    except Exception:  # besides its own errors, it can overflow the stack or trip over odd input
        return None
    for node in tree.walk():
        if isinstance(node, exp.Insert | exp.Update | exp.Delete | exp.Merge):
            return f"this statement has {node.key.upper()} in it"
        if isinstance(node, exp.Into):
            return "SELECT … INTO creates a table"
        if isinstance(node, exp.Lock):
            return "FOR UPDATE and FOR SHARE lock rows"
    return None
