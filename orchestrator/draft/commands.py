"""Which shell commands a model may write: those that only start the repo's own code.

The agent's copy holds files that the model may not read, and a failing command's output goes back to it. Any general
program, such as `cat`, `sqlite3` or `python -m timeit`, would read those or run what the model wrote.
"""

import re
import shlex
from itertools import pairwise

from .repo_files import RepoFiles

_PLACEHOLDER = re.compile(r"\$\{([\w-]+\.)?(port|host|path|url)\}")
_NO_SHELL_SYNTAX = re.compile(r"[\w@%+=:,./ \"'-]+")
_INTERPRETER = re.compile(r"python[\d.]*|sh|bash|node")
_SETTINGS_SUFFIXES = (".ini", ".toml", ".cfg", ".py")
LAUNCHERS = (
    *("alembic", "aerich", "yoyo", "django", "django-admin", "flask"),
    *("uvicorn", "gunicorn", "hypercorn", "daphne", "fastapi", "fastmcp"),
)
"""Programs that run the repo's migrations or serve its app."""


def starts_own_code(command: object, files: RepoFiles) -> bool:
    """Return whether a command only starts a script of the repo, a module of the repo or one of `LAUNCHERS`."""
    words = _plain_words(str(command))
    if not words or _passes_code(words):
        return False
    if _INTERPRETER.fullmatch(words[0]):
        words = [word for word in words[1:] if word != "-u"]
    match words:
        case ["-m", module, *_]:
            return module in LAUNCHERS or files.has_module(module)
        case [program, *_]:
            return program in LAUNCHERS or files.has_file(program)
    return False


def _plain_words(command: str) -> list[str]:
    """Split a command into words. There are none if it uses shell syntax other than quotes."""
    command = _PLACEHOLDER.sub("X", command)
    if not _NO_SHELL_SYNTAX.fullmatch(command):
        return []
    try:
        return shlex.split(command)
    except ValueError:
        return []


def _passes_code(words: list[str]) -> bool:
    """Return whether an argument may be code, as in `manage.py shell -c`."""
    for word, following in pairwise([*words, ""]):
        if " " in word or word.startswith("--command"):
            return True
        # To alembic and gunicorn, `-c` names a file of settings.
        if word == "-c" and not following.endswith(_SETTINGS_SUFFIXES):
            return True
    return False
