"""The front of the read-only guard: a check cannot change what is graded.

No parser agrees with an engine on every statement, so this part rejects only what it is sure of, and gives the
reason. The kind then runs the user's own text, never regenerated SQL, under the engine's enforcement.

1. The words: one statement, which starts as a read.
2. sqlglot's tree: no write, INTO or lock anywhere in it. A read that sqlglot cannot parse quickly goes on.
"""

import logging
import re
from functools import lru_cache

from orchestrator.errors import WorldQueryRejected

from .lexer import Dialect, sql_tokens
from .mysql import objection

__all__ = ["one_read", "sql_tokens"]

_READS = ("SELECT", "WITH", "VALUES", "TABLE")
# Without one of these words the tree has nothing to veto, and sqlglot need not be loaded.
_SUSPECTS = {"INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "INTO", "FOR", "LOCK"}
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")
# sqlglot backtracks: without bounds, twenty joins or nested calls would take it minutes.
_NODES_PER_TOKEN = 20
_DEEPEST = 8


def one_read(sql: str, dialect: Dialect) -> str:
    """Return the text of a single read, without a BOM or what follows its end. Raises `WorldQueryRejected`."""
    if not isinstance(sql, str) or _NOT_TEXT.search(sql):
        raise WorldQueryRejected("a query is text, with no NUL character or lone surrogate in it")
    return _one_read(sql.removeprefix("\ufeff"), dialect)


@lru_cache(maxsize=1024)
def _one_read(sql: str, dialect: Dialect) -> str:
    tokens = list(sql_tokens(sql, dialect))
    words = [token.text.upper() for token in tokens]
    if dialect == "mysql" and any(word.startswith("/*") for word in words):
        raise WorldQueryRejected("the server may run what stands in a /*! … */ comment; write it without the comment")
    if ";" in words:
        end = words.index(";")
        if set(words[end:]) != {";"}:
            raise WorldQueryRejected("this is more than one statement; a query is one read")
        sql = sql[: tokens[end].start]
    _check_first_word(words)
    reason = None
    if dialect == "mysql":
        reason = objection(words)
    if not reason and _SUSPECTS.intersection(words):
        reason = _veto(sql, dialect, words)
    if reason:
        raise WorldQueryRejected(f"{reason}; a query can only read")
    return sql


def _check_first_word(words: list[str]) -> None:
    rule = "a query starts with SELECT, WITH, VALUES or TABLE"
    for word in words:
        if word in _READS:
            return
        if word not in ("(", ";"):
            raise WorldQueryRejected(f"{rule}, and this one starts with {word[:30]}")
    raise WorldQueryRejected(f"{rule}, and this one is empty")


def _bracket_depth(words: list[str]) -> int:
    depth = 0
    deepest = 0
    for word in words:
        if word == "(":
            depth += 1
            deepest = max(deepest, depth)
        elif word == ")":
            depth -= 1
    return deepest


def _veto(sql: str, dialect: Dialect, words: list[str]) -> str | None:
    """Return why sqlglot's tree shows more than a read, or None if it does not, or if there is no tree."""
    if _bracket_depth(words) > _DEEPEST:
        return None
    import sqlglot
    from sqlglot import exp

    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        tree = sqlglot.parse_one(sql, read=dialect, max_nodes=_NODES_PER_TOKEN * len(words))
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
