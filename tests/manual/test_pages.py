"""A reader can reach every page, and no link leads nowhere."""

import re

import pytest
from manual_support import PAGES, prose
from support import ROOT


def links(name):
    text = re.sub(r"`[^`\n]*`", "code", prose(name))
    found = re.findall(r"\]\(([^)\s]+)\)", text) + re.findall(r'<img src="([^"]+)"', text)
    return [one for one in found if not re.match(r"https?://", one)]


def anchors(path):
    """As GitHub makes them."""
    titles = re.findall(r"(?m)^#+ (.+)$", prose(path))
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(name, link):
    path, _, anchor = link.partition("#")
    target = (ROOT / name).parent / path if path else ROOT / name
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("name", PAGES)
def test_every_relative_link_and_anchor_resolves(name):
    assert [link for link in links(name) if not resolves(name, link)] == []


def test_every_page_is_in_the_readmes_table():
    table = prose("README.md").partition("## Manual")[2]
    assert [name for name in PAGES if name != "README.md" and f"]({name})" not in table] == []


def test_every_example_is_in_the_readme():
    names = [path.name for path in (ROOT / "examples").iterdir()]
    assert [name for name in names if f"`{name}`" not in prose("README.md")] == []


def test_the_architecture_names_every_package_and_make_target():
    text = prose("docs/architecture.md")
    packages = [path.parent.name for path in ROOT.glob("orchestrator/*/__init__.py")]
    assert [name for name in packages if not re.search(rf"[`/]{name}`", text)] == []
    targets = re.search(r"(?m)^\.PHONY: (.+)$", (ROOT / "Makefile").read_text())[1].split()
    assert [name for name in targets if name != "compiled" and f"`make {name}`" not in text] == []
