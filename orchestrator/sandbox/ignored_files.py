"""Says when a failure is about a file that the agent's copy lacks because git ignores it."""

import json
import re
from collections.abc import Sequence

_MODULE = re.compile(r"No module named '([\w.]+)'|cannot import name '(\w+)' from '([\w.]+)'")
# A word counts as a path if it is quoted, or has a dot or a slash within it.
_PATH = re.compile(r"""(?<=['"])[\w@.+-]+(?=['"])|[\w@./+-]*[./][\w@+-]+""")
_MOST_NAMED = 3


def _paths_in(text: str) -> set[str]:
    """Return the paths and modules that a text mentions, each as a path from some folder of the repo."""
    paths = set()
    for missing, name, package in _MODULE.findall(text):
        module = (missing or f"{package}.{name}").replace(".", "/")
        paths |= {module, f"{module}.py"}
    for word in _PATH.findall(text):
        path = word.partition("/repo/")[2] or word  # as the copy's folder is called in every sandbox
        if not path.startswith("/"):
            paths.add(re.sub(r"^(\.\.?/)+", "", path))
    return paths


def ignored_in(text: str, ignored: Sequence[str]) -> list[str]:
    """Return those of the ignored files and folders that a text mentions, or mentions something in."""
    mentioned: set[str] = set()
    for path in _paths_in(text):
        parts = path.split("/")
        mentioned.update("/".join(parts[:end]) for end in range(1, len(parts) + 1))

    def is_mentioned(name: str) -> bool:
        parts = name.split("/")
        return any("/".join(parts[start:]) in mentioned for start in range(len(parts)))

    return [name for name in ignored if is_mentioned(name)][:_MOST_NAMED]


def advice_on_ignored(text: str, ignored: Sequence[str]) -> str:
    """Return what to say of the ignored files that a text mentions, which is empty if there are none."""
    names = ignored_in(text, ignored)
    if not names:
        return ""
    patterns = json.dumps([f"!{name}" for name in names], ensure_ascii=False)
    return (
        f"The agent's copy of the repo lacks {', '.join(names)}, which git ignores. If it is needed there and holds "
        f"no secret, add to orch.yaml:\n  runtime: {{exclude: {patterns}}}"
    )
