"""Strings and paths: how they are put together, and which variables go into them."""

import ast
import posixpath
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, product

from .scopes import argument
from .source import Where
from .values import Setting, Text

TextsOf = Callable[[ast.AST | None], list[Text]]

_UNKNOWN = Text((None,))
_READS_VARIABLE = {"os.getenv", "os.environ.get", "os.environ.setdefault", "decouple.config"}
_JOINS_ARGUMENTS = {
    *("str", "int", "Path", "pathlib.Path", "pathlib.PurePath", "os.fspath", "pydantic.SecretStr"),
    *("os.path.abspath", "os.path.realpath", "os.path.normpath", "os.path.expanduser", "os.path.join"),
}
_KEEPS_TEXT = {"resolve", "absolute", "expanduser", "as_posix", "strip", "rstrip", "get_secret_value", "unicode_string"}
_MAX_COMBINATIONS = 6
_MAX_PARTS = 60
_MAX_LENGTH = 20_000
_MAX_REPLACEMENTS = 20


def join(choices: Sequence[Sequence[Text]], separator: str = "") -> list[Text]:
    """Return the ways to put a text together, given what each of its pieces may be."""
    combinations = product(*(texts or [_UNKNOWN] for texts in choices))
    return [_joined(pieces, separator) for pieces in islice(combinations, _MAX_COMBINATIONS)]


def _joined(pieces: Iterable[Text], separator: str) -> Text:
    parts: list[str | Setting | None] = []
    for piece in pieces:
        if not parts or (separator == "/" and _restarts_path(piece)):
            parts = list(piece.parts)
        else:
            parts += [separator, *piece.parts]
    joined = Text(tuple(parts[:_MAX_PARTS] or [""]))
    literal = joined.literal
    if literal is None:
        return joined
    return Text((literal[:_MAX_LENGTH],))


def _restarts_path(piece: Text) -> bool:
    """A path restarts at a piece that is absolute, and a variable may hold an absolute path."""
    first = piece.parts[0]
    return isinstance(first, Setting) or str(first).startswith("/")


def parent(texts: Iterable[Text], levels: int = 1) -> list[Text]:
    """Return the folders above those of the paths that are known in full."""
    upwards = [".."] * levels
    paths = [text.literal for text in texts if text.literal is not None]
    return [Text((posixpath.normpath(posixpath.join(path, *upwards)),)) for path in paths]


def setting(names: Iterable[Text], defaults: Sequence[Text], where: Where, required: bool = False) -> list[Text]:
    """Return the result of reading a variable, for each name that the variable may have."""
    default = defaults[0] if defaults else None
    return [Text((Setting(name.literal, default, where, required),)) for name in names if name.literal]


def library_text(dotted: str, call: ast.Call, texts_of: TextsOf, where: Where) -> list[Text] | None:
    """Return what a call to a library gives, or None if the call is not one that works on text."""
    if dotted in _READS_VARIABLE or (dotted.startswith(("environ.Env", "environs.Env")) and call.args):
        return setting(texts_of(argument(call, 0, "key")), texts_of(argument(call, 1, "default")), where)
    if dotted in _JOINS_ARGUMENTS:
        return join([texts_of(node) for node in call.args], "/")
    if dotted == "os.path.dirname":
        return parent(texts_of(argument(call, 0)))
    if dotted in ("os.getcwd", "pathlib.Path.cwd"):
        return [Text((".",))]
    if dotted == "pydantic.Field":
        return texts_of(argument(call, 0, "default"))
    return None


def method_text(text: Text, method: str, call: ast.Call, texts_of: TextsOf) -> list[Text]:
    """Return what a method of a string or a path gives."""
    arguments = [texts_of(node) for node in call.args]
    if method == "joinpath":
        return join([[text], *arguments], "/")
    if method == "with_name":
        return join([parent([text]), *arguments], "/")
    if method in ("replace", "removeprefix"):
        if text.literal is None or not all(arguments):
            return [text]
        old = arguments[0][0].by_default if arguments else ""
        new = arguments[1][0].by_default if len(arguments) > 1 else ""
        return [Text((text.literal.replace(old, new, _MAX_REPLACEMENTS)[:_MAX_LENGTH],))]
    if method in _KEEPS_TEXT:
        return [text]
    return []
