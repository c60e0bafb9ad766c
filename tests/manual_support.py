"""The manual's pages, and the examples in them."""

import re

from support import ROOT

_PATTERNS = ("README.md", "docs/*.md", "plugins/*/README.md", "compose/README.md")
PAGES = [str(path.relative_to(ROOT)) for pattern in _PATTERNS for path in sorted(ROOT.glob(pattern))]
_FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def prose(name):
    return _FENCE.sub("", page(name))


def fences(name):
    """Each block's language and text, in order."""
    return _FENCE.findall(page(name))


def blocks(name, language):
    return [text for own, text in fences(name) if own == language]


def everywhere(language):
    return [(name, text) for name in PAGES for text in blocks(name, language)]


def file_of(block):
    """The path in the comment that opens a block."""
    return block.partition("\n")[0].removeprefix("# ")


def shows(output, excerpt):
    """Whether the output has the excerpt's lines in a row, where `…` stands for anything."""
    parts = excerpt.strip("\n").replace("\n…\n", "…").split("…")
    return re.search("(?s)" + ".*".join(map(re.escape, parts)), output) is not None
