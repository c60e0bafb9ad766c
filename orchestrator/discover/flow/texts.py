"""Strings and paths: how they are put together, and which variables go into them."""

import ast
import posixpath
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, product

from .scopes import argument
from .source import Where
from .values import Setting, Text

Texts = Callable[[ast.AST | None], list[Text]]
UNKNOWN = Text((None,))
_READERS = {"os.getenv", "os.environ.get", "os.environ.setdefault", "decouple.config"}
_SAME = {"str", "int", "Path", "pathlib.Path", "pathlib.PurePath", "os.fspath", "pydantic.SecretStr"}
_SAME |= {f"os.path.{name}" for name in ("abspath", "realpath", "normpath", "expanduser")}
_KEEPS = {"resolve", "absolute", "expanduser", "as_posix", "strip", "rstrip", "get_secret_value", "unicode_string"}
_MOST = 6
_LONGEST = 20_000


def join(choices: Sequence[Sequence[Text]], between: str = "") -> list[Text]:
    """Each way to put the parts together. A path restarts at a part that is absolute or is a variable."""
    found = []
    for texts in islice(product(*(one or [UNKNOWN] for one in choices)), _MOST):
        parts: list[str | Setting | None] = []
        for text in texts:
            restarts = between == "/" and (isinstance(text.parts[0], Setting) or str(text.parts[0]).startswith("/"))
            parts = list(text.parts) if restarts or not parts else [*parts, between, *text.parts]
        merged = Text(tuple(parts[:60] or [""]))
        found.append(Text((merged.literal[:_LONGEST],)) if merged.literal is not None else merged)
    return found


def parent(texts: Iterable[Text], times: int = 1) -> list[Text]:
    paths = [text.literal for text in texts if text.literal is not None]
    return [Text((posixpath.normpath(posixpath.join(path, *[".."] * times)),)) for path in paths]


def setting(names: Iterable[Text], defaults: Sequence[Text], where: Where, required: bool = False) -> list[Text]:
    default = defaults[0] if defaults else None
    return [Text((Setting(name.literal, default, where, required),)) for name in names if name.literal]


def library_text(dotted: str, call: ast.Call, texts: Texts, where: Where) -> list[Text] | None:
    """What a call to a library gives, if it is one that works on text."""
    if dotted in _READERS or (dotted.startswith(("environ.Env", "environs.Env")) and call.args):
        return setting(texts(argument(call, 0, "key")), texts(argument(call, 1, "default")), where)
    if dotted in _SAME or dotted == "os.path.join":
        return join([texts(one) for one in call.args], "/")
    if dotted == "os.path.dirname":
        return parent(texts(argument(call, 0)))
    if dotted in ("os.getcwd", "pathlib.Path.cwd"):
        return [Text((".",))]
    return texts(argument(call, 0, "default")) if dotted == "pydantic.Field" else None


def method_text(text: Text, method: str, call: ast.Call, texts: Texts) -> list[Text]:
    arguments = [texts(one) for one in call.args]
    if method == "joinpath":
        return join([[text], *arguments], "/")
    if method == "with_name":
        return join([parent([text]), *arguments], "/")
    if method in ("replace", "removeprefix") and text.literal is not None and all(arguments):
        old, new = [*(one[0].usual for one in arguments), "", ""][:2]
        return [Text((text.literal.replace(old, new, 20)[:_LONGEST],))]
    return [text] if method in (*_KEEPS, "replace", "removeprefix") else []
