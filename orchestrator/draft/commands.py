"""Which shell commands a model may write: those that only start the repo's own code.

The agent's copy holds files that the model may not read, and a failing command's output goes back to it. Any general
program, such as `cat`, `sqlite3` or `python -m timeit`, would read those or run what the model wrote.
"""

import re
import shlex
from contextlib import suppress

from .files import Files

_PLACEHOLDER = re.compile(r"\$\{([\w-]+\.)?(port|host|path|url)\}")
_PLAIN = re.compile(r"[\w@%+=:,./ \"'-]+")
_INTERPRETER = re.compile(r"python[\d.]*|sh|bash|node")
LAUNCHERS = (
    *("alembic", "aerich", "yoyo", "django", "django-admin", "flask"),
    *("uvicorn", "gunicorn", "hypercorn", "daphne", "fastapi", "fastmcp"),
)
"""Programs that run the repo's migrations or serve its app."""


def starts_own_code(command: object, files: Files) -> bool:
    bare, words = _PLACEHOLDER.sub("X", str(command)), []
    with suppress(ValueError):
        words = shlex.split(bare) if _PLAIN.fullmatch(bare) else []
    if not words or any(" " in word or word.startswith("--command") for word in words) or _passes_code(words):
        return False
    if _INTERPRETER.fullmatch(words[0]):
        words = [word for word in words[1:] if word != "-u"]
    match words:
        case ["-m", module, *_]:
            return module in LAUNCHERS or files.has_module(module)
        case [program, *_]:
            return program in LAUNCHERS or files.has_file(program)
    return False


def _passes_code(words: list[str]) -> bool:
    """As `manage.py shell -c` does. To alembic and gunicorn, `-c` names a file of settings."""
    after = [following for word, following in zip(words, [*words[1:], ""], strict=True) if word == "-c"]
    return not all(word.endswith((".ini", ".toml", ".cfg", ".py")) for word in after)
