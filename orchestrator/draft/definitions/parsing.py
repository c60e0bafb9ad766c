"""Read a definition as it was pasted or saved. No message quotes its text, as any line may hold a key."""

import json
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.contract.document import InvalidYaml, parse_yaml
from orchestrator.errors import InputError
from orchestrator.formats.documents import TOO_DEEP
from orchestrator.formats.text import decode, read_text

from .literals import python_literals

STDIN = "standard input"
_MAX_BYTES = 5 << 20
_FENCE = re.compile(r"[ \t]*(?:```+|~~~+)[ \t]*([\w+-]*)[^`]*")
_LANGUAGES = ("", "json", "jsonc", "json5", "jsonl", "yaml", "yml", "python", "py", "text")
_COMMENT = re.compile(r"(?m)^[ \t]*+(?://|#).*")
_SEPARATOR = re.compile(r"[\s,]*")
# An assignment or an import, which shows that the text is meant to be Python.
_STATEMENT = re.compile(r"(?m)^(?:[\w.]++ ?(?::[^=\n]{1,80}+)?=|import |from \S+ import )")


def read_source(source: str) -> str:
    """Return the text of a file, or of standard input for `-`."""
    if source == "-":
        data = sys.stdin.buffer.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise InputError(f"{STDIN}: larger than the limit of {_MAX_BYTES >> 20} MB. Give only the tools.")
        return decode(STDIN, data)
    if re.match(r"\w+://", source):
        raise InputError("--from takes a file, and a URL is never fetched. Save the export, and give its path.")
    if _starts_with_bracket(source) and not Path(source[:200]).exists():
        raise InputError("--from takes a file's path, not its text. Pipe the text in, with --from -.")
    return read_text(Path(source), _MAX_BYTES)


def parse_documents(name: str, text: str) -> list[Any]:
    """Return the values in a text of JSON, YAML or Python, or in the code blocks of Markdown."""
    try:
        return _parse_whole_or_blocks(name, text)
    except MemoryError:  # Python's parser also raises it for depth
        raise InputError(f"{name}: too many values, or {TOO_DEEP}. Give only the tools.") from None
    except RecursionError:
        raise InputError(f"{name}: {TOO_DEEP}. Give only the tools.") from None


def _parse_whole_or_blocks(name: str, text: str) -> list[Any]:
    try:
        return _parse(name, text)
    except InputError:
        blocks = _code_blocks(text)
        if not blocks:
            raise
    documents = []
    for lines_before, block in blocks:
        documents += _parse(name, "\n" * lines_before + block)  # so that an error gives the line in the file
    return documents


def _code_blocks(markdown: str) -> list[tuple[int, str]]:
    """Return each block that may hold data, after the number of lines before it."""
    lines = [*markdown.split("\n"), "```"]  # the last block may have been left open
    blocks = []
    start = None
    language = ""
    for index, line in enumerate(lines):
        fence = _FENCE.fullmatch(line)
        if not fence:
            continue
        if start is None:
            start = index + 1
            language = fence[1].lower()
            continue
        block = "\n".join(lines[start:index])
        if language in _LANGUAGES and ":" in block:
            blocks.append((start, block))
        start = None
    return blocks


def _starts_with_bracket(text: str) -> bool:
    return text.lstrip().startswith(("{", "["))


def _parse(name: str, text: str) -> list[Any]:
    without_comments = _COMMENT.sub("", text)
    if _starts_with_bracket(without_comments):
        return _parse_bracketed(name, without_comments)
    try:
        literals = python_literals(text)
        if literals:
            return literals
    except SyntaxError as error:
        if _STATEMENT.search(text):
            raise InputError(
                f"{name}:{error.lineno or 1}: not valid Python. Close each bracket and quote, or save it as JSON."
            ) from None
    document = _parse_yaml(name, text)
    if isinstance(document, str):
        raise InputError(f"{name}: it holds plain text. Give the definition as JSON, YAML or a Python literal.")
    return [document]


def _parse_bracketed(name: str, text: str) -> list[Any]:
    """Parse text that looks like JSON, and may turn out to be a Python literal or YAML in braces."""
    try:
        return _parse_json(text)
    except json.JSONDecodeError as error:
        problem = error

    # Python would take a missing comma for two strings to join, so it is not asked about one.
    if "delimiter" not in problem.msg:
        with suppress(SyntaxError):
            literals = python_literals(text, allow_computed=False)
            if literals:
                return literals
    rest = text[problem.pos : problem.pos + 40]
    is_unquoted_key = re.match(r"[A-Za-z_]\w*: ", rest)
    if is_unquoted_key:
        with suppress(InputError):
            return [_parse_yaml(name, text)]

    if rest.startswith(("//", "/*")):
        fix = "Remove the comment."
    elif rest.startswith(("“", "”", "\u00a0")):
        fix = "A word processor has changed its quotes or spaces. Export it again."
    elif not rest.strip() or "Unterminated" in problem.msg:
        fix = "It seems to be cut short. Copy all of it."
    else:
        fix = "Check the commas, quotes and brackets there, or export it again."
    raise InputError(f"{name}:{problem.lineno}: not valid JSON at column {problem.colno} ({problem.msg}). {fix}")


def _parse_json(text: str) -> list[Any]:
    """Parse JSON values that follow each other, as in JSON Lines or in a list that was copied without its brackets."""
    decoder = json.JSONDecoder(strict=False, parse_int=_parse_integer)
    values: list[Any] = []
    position = 0
    while True:
        separator = _SEPARATOR.match(text, position)
        assert separator
        if separator.end() == len(text):
            return values
        value, position = decoder.raw_decode(text, separator.end())
        values.append(value)


def _parse_integer(text: str) -> int | None:
    # Python raises for an integer of thousands of digits, and no schema needs one.
    return int(text) if len(text) < 100 else None


def _parse_yaml(name: str, text: str) -> Any:
    try:
        return parse_yaml(Path(name), text)
    except InvalidYaml as error:  # its own message may quote the text
        cause = "not valid JSON, YAML or Python. Check indentation, quotes and repeated keys, or save it as JSON"
        if error.limit:
            cause = f"{error.limit}. Give only the tools"
        line = error.line
    raise InputError(f"{name}:{line}: {cause}.")
