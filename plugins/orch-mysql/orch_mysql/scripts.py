"""Runs scripts and dumps as the mysql client would, but within the world's one database and as its owner."""

import gzip
import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from orchestrator.plugin import WorldUsageError, encoding_of, open_input, read_text, sql_tokens

from .database import Database
from .server import Session

_NAME = r"""(?:`(?:[^`]|``)*`|'[^']*'|"[^"]*"|[\w$.%-]+)"""
_DEFINER = re.compile(rf"DEFINER\s*=\s*{_NAME}(?:\s*@\s*{_NAME}|\s*\(\s*\))?", re.IGNORECASE)
_DELIMITER = re.compile(r"delimiter[ \t]+(\S+)[^\n]*", re.IGNORECASE)
_DATABASE = re.compile(
    rf"(?:(USE)|(CREATE|ALTER|DROP)(?: OR REPLACE)? (?:DATABASE|SCHEMA)(?: IF(?: NOT)? EXISTS)?) ({_NAME})(.*)", re.I
)
_CHARSET = re.compile(r"(?:CHARACTER SET|CHARSET|COLLATE) (?:= )?\S+", re.IGNORECASE)
# What is about the server and not the data. A dump's locks leave out the sequences that its tables use.
_SKIPPED = re.compile(
    r"(GRANT|REVOKE|FLUSH|LOCK TABLES?|(CREATE|ALTER|DROP)( OR REPLACE)? (USER|ROLE)|SET (GLOBAL|@@ GLOBAL|PASSWORD)"
    r"|SET (@@ )?(SESSION )?(\. )?SQL_LOG_BIN)\b",
    re.IGNORECASE,
)
_DUMP_EDGE = re.compile(r"^-- (?:(?:MySQL|MariaDB) dump \d|(Dump completed))", re.MULTILINE)
_SETS_A_CODE_PAGE = re.compile(rb"^(?:/\*!\d+ )?SET NAMES ['\"]?(?!utf8|default)\w", re.MULTILINE | re.IGNORECASE)
_DUMP_HEAD = 8192  # bytes
_LARGEST = 1 << 30
_BEFORE_A_TABLE = {"TABLE", "TABLES", "EXISTS", "INTO", "FROM", "JOIN", "UPDATE", "REFERENCES", "VIEW"}


def read_script(file: Path) -> str:
    """Unless it is told otherwise, mysqldump writes a blob's bytes as they are, so a dump need not be UTF-8."""
    try:
        with open_input(file) as stored:
            stream = gzip.GzipFile(fileobj=stored) if file.suffix.lower() == ".gz" else stored
            data = b"".join(islice(iter(partial(stream.read, 1 << 20), b""), (_LARGEST >> 20) + 1))
    except (OSError, EOFError, zlib.error) as error:
        raise WorldUsageError(f"cannot be read ({error})") from None
    if len(data) > _LARGEST:
        raise WorldUsageError(f"larger than the limit of {_LARGEST >> 20} MB. Split it into several files.")
    is_dump = re.search(rb"-- (MySQL|MariaDB) dump|_binary ", data)
    is_raw_dump = is_dump and encoding_of(data) in (None, "utf-8", "utf-8-sig")
    # After SET NAMES it is the server that decodes the script, so it must get the bytes as they are.
    if is_raw_dump or _SETS_A_CODE_PAGE.search(data, 0, _DUMP_HEAD):
        return data.decode("utf-8-sig", "surrogateescape")
    return read_text(file)


def _end_of_statement(script: str, position: int, delimiter: str) -> int:
    for text, start in sql_tokens(script, "mysql", position):
        if text[0] in "'\"`":
            continue
        # A delimiter may end a word, as in END$$, or span tokens, as in ;;
        end = script.find(delimiter, start, start + len(text) + len(delimiter) - 1)
        if end >= 0:
            return end
    return len(script)


def statements(script: str) -> Iterator[tuple[int, str]]:
    """Yield each statement with the position at which it starts."""
    delimiter = ";"
    position = 0
    while first := next(sql_tokens(script, "mysql", position), None):
        change = _DELIMITER.match(script, first.start)
        if change:
            delimiter = change[1]
            position = change.end()
            continue
        end = _end_of_statement(script, first.start, delimiter)
        if end > first.start:
            yield first.start, script[first.start : end]
        position = end + len(delimiter)


def without_definer(sql: str) -> str:
    """Remove a DEFINER, whose user is not on this server. Whoever runs the statement becomes the definer."""
    for token in sql_tokens(sql, "mysql"):
        if token.text.upper() in ("(", "SET", "SELECT", "UPDATE", "DELETE", "INSERT"):
            break
        match = _DEFINER.match(sql, token.start)
        if match:
            return sql[: match.start()] + sql[match.end() :]
    return sql


def _opening(sql: str) -> str:
    """Return a statement's first words, without the edges of executable comments."""
    words: list[str] = []
    for text, _ in sql_tokens(sql, "mysql"):
        if len(words) == 30:
            break
        if text not in ("*", "/") and not text.startswith("/*"):
            words.append(text)
    return " ".join(words)


class Loader:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._aliases: set[str] = set()
        """The names by which scripts have called the database."""

    def run(self, script: str) -> None:
        if _DUMP_EDGE.findall(script)[-1:] == [""]:
            raise WorldUsageError(
                'this dump is cut short: it lacks its last line, "-- Dump completed". '
                "Dump it again or, if you shortened it yourself, add that line"
            )
        used: set[str] = set()
        with self._database.owner() as owner:
            for start, sql in statements(script):
                try:
                    self._statement(owner, sql, used)
                except WorldUsageError as error:
                    line = script.count("\n", 0, start) + 1
                    raise WorldUsageError(f"line {line}: {error}".replace(f"{self._database.name}.", "")) from None
            owner.run("COMMIT")

    def _statement(self, owner: Session, sql: str, used: set[str]) -> None:
        opening = _opening(sql)
        if owner.is_mariadb and not opening.upper().startswith(("INSERT", "REPLACE", "UPDATE")):
            # MySQL 8 writes its default collation into every dump, and most versions of MariaDB do not know it.
            sql, opening = (text.replace("utf8mb4_0900_ai_ci", "utf8mb4_unicode_520_ci") for text in (sql, opening))
        match = _DATABASE.match(opening)
        if match:
            name = match[3].strip("`")
            self._aliases.add(name)
            if match[1]:
                used.add(name)
            if len(used) > 1:
                raise WorldUsageError(f"a world is one database, and this uses {' and '.join(sorted(used))}")
            settings = _CHARSET.findall(match[3] + match[4])
            if settings:
                owner.run(f"ALTER DATABASE {self._database.name} {' '.join(settings)}")
        elif not _SKIPPED.match(opening):
            owner.run(self._requalified(without_definer(sql)))

    def _requalified(self, sql: str) -> str:
        """`shop.orders` gets the world's name for `shop`, unless a table of that name is meant."""
        for alias in (alias for alias in self._aliases if f"{alias}." in sql or f"{alias}`." in sql):
            tokens = list(sql_tokens(sql, "mysql"))
            words = [token.text.upper() for token in tokens] + ["", "", ""]
            places = [index for index, token in enumerate(tokens) if token.text.strip("`") == alias]
            is_table_too = any(words[index + 1] != "." for index in places)
            for index in reversed(places):
                sure = not is_table_too or words[index - 1] in _BEFORE_A_TABLE or words[index + 3] == "."
                if words[index + 1] == "." and words[index - 1] != "." and sure:
                    text, start = tokens[index]
                    sql = sql[:start] + self._database.name + sql[start + len(text) :]
        return sql
