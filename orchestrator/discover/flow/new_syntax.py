"""Lets Python 3.11 read source that is written for 3.12 or later. Every line keeps its number."""

import ast
import re

# The groups are a string's prefix and its opening quote. The last two match where a word runs into the quote.
_COMMENT_OR_STRING = re.compile(r"""#[^\n]*|(?<!\w)([a-zA-Z]{0,2})('''|\"\"\"|'|")|()('''|\"\"\"|'|")""")
_NEW_IN_BRACES = re.compile(r"""\{[^}]*['"\\\n#]""")
_TYPE_PARAMETERS = re.compile(r"(?m)^([ \t]*(?:(?:async )?def|class|type) \w+)\[(?:[^][\n]|\[[^][\n]*\])*\]")
_TYPE_ALIAS = re.compile(r"(?m)^([ \t]*)type (\w+ *=)")


def without_new_syntax(text: str) -> str:
    """Return the source without type parameters, `type` statements and the f-strings that only 3.12 can parse."""
    pieces = []
    position = 0
    while opening := _COMMENT_OR_STRING.search(text, position):
        is_comment = opening[0].startswith("#")
        end = opening.end() if is_comment else _string_end(text, opening)
        token = text[opening.start() : end]
        if _is_f_string(opening) and _NEW_IN_BRACES.search(token):
            token = _parsable(token)
        pieces += [text[position : opening.start()], token]
        position = end
    pieces.append(text[position:])
    without_parameters = _TYPE_PARAMETERS.sub(r"\1", "".join(pieces))
    return _TYPE_ALIAS.sub(r"\1\2", without_parameters)


def _is_f_string(opening: re.Match[str]) -> bool:
    prefix = opening[1] or ""
    return "f" in prefix.lower()


def _string_end(text: str, opening: re.Match[str]) -> int:
    """Return the offset just after the string's closing quote. An f-string may have other strings in its braces."""
    is_formatted = _is_f_string(opening)
    quote = opening[2] or opening[4]
    position = opening.end()
    open_braces = 0
    while position < len(text):
        character = text[position]
        if open_braces:
            inner = _COMMENT_OR_STRING.match(text, position)
            if inner and character in "'\"":
                position = _string_end(text, inner)
                continue
        elif text.startswith(quote, position):
            return position + len(quote)
        elif text.startswith("{{", position) or (character == "\\" and not text.startswith("\\{", position)):
            position += 2
            continue
        if is_formatted and character == "{":
            open_braces += 1
        elif open_braces and character == "}":
            open_braces -= 1
        position += 1
    raise ValueError("a string does not end")


def _parsable(f_string: str) -> str:
    """Return the f-string if it parses, and otherwise one of unknown content that has as many lines."""
    try:
        ast.parse(f"({f_string})")
    except SyntaxError:
        return 'f"""{_}' + "\n" * f_string.count("\n") + '"""'
    return f_string
