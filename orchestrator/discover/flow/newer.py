"""Lets Python 3.11 read source that is written for 3.12 or later. Every line keeps its number."""

import ast
import re

_START = re.compile(r"""#[^\n]*|(?<!\w)([a-zA-Z]{0,2})('''|\"\"\"|'|")|()('''|\"\"\"|'|")""")
_TYPE_PARAMETERS = re.compile(r"(?m)^([ \t]*(?:(?:async )?def|class|type) \w+)\[(?:[^][\n]|\[[^][\n]*\])*\]")
_ALIAS = re.compile(r"(?m)^([ \t]*)type (\w+ *=)")


def _string_end(text: str, start: re.Match[str]) -> int:
    is_formatted, quote = "f" in (start[1] or "").lower(), start[2] or start[4]
    at, depth = start.end(), 0
    while at < len(text):
        if depth and text[at] in "'\"" and (inner := _START.match(text, at)):
            at = _string_end(text, inner)
        elif not depth and text.startswith(quote, at):
            return at + len(quote)
        elif not depth and (text.startswith("{{", at) or (text[at] == "\\" and text[at + 1 : at + 2] != "{")):
            at += 2
        else:
            depth = max(0, depth + is_formatted * {"{": 1, "}": -1}.get(text[at], 0))
            at += 1
    raise ValueError("a string does not end")


def _readable(string: str) -> str:
    """An f-string that cannot be read becomes an unknown one."""
    try:
        ast.parse(f"({string})")
    except SyntaxError:
        return 'f"""{_}' + "\n" * string.count("\n") + '"""'
    return string


def as_older(text: str) -> str:
    pieces, at = [], 0
    while start := _START.search(text, at):
        end = start.end() if start[0][0] == "#" else _string_end(text, start)
        found = text[start.start() : end]
        is_new = "f" in (start[1] or "").lower() and re.search(r"""\{[^}]*['"\\\n#]""", found)
        pieces += [text[at : start.start()], _readable(found) if is_new else found]
        at = end
    return _ALIAS.sub(r"\1\2", _TYPE_PARAMETERS.sub(r"\1", "".join(pieces) + text[at:]))
