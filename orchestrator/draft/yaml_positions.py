"""Find where each key and value of a YAML document is in its text. A position is an index into that text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from ruamel.yaml import YAML, events

_COLON = re.compile(r"[ \t]*:")
_DASH = re.compile(r"^( *)-\s", re.MULTILINE)
_END_OF_FLOW_LINE = re.compile(r" *,? *(#.*)?\n")


@dataclass(eq=False)
class Node:
    """A scalar, a collection or an alias, as it is written."""

    start: int
    end: int
    column: int
    style: Literal["", "flow", "block"] = ""
    """A collection is in `flow` style if it has braces or brackets. Other nodes have no style."""
    text: str = ""
    parts: list["Node"] = field(default_factory=list)
    """A list's items, or a mapping's keys and values in turn."""
    alias_of: "Node | None" = None

    @property
    def entries(self) -> list["Entry"]:
        return [Entry(key, value) for key, value in zip(self.parts[::2], self.parts[1::2], strict=True)]

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()


@dataclass(frozen=True)
class Entry:
    """A key of a mapping, with its value."""

    key: Node
    value: Node

    @property
    def name(self) -> str:
        return self.key.text


class YamlText:
    """A YAML text that ends with a line end, and its tree of nodes."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.root = self._parse()

    def line_start(self, position: int) -> int:
        return self.text.rfind("\n", 0, position) + 1

    def line_end(self, position: int) -> int:
        return self.text.index("\n", position)

    def after_colon(self, key: Node) -> int:
        """Return the position after a key's colon, or 0 if it has none, as in `{a, b}`."""
        colon = _COLON.match(self.text, key.end)
        return colon.end() if colon else 0

    def dash_column(self, node: Node) -> int | None:
        """Return the column of a block list's dashes, or None if the block is a mapping."""
        dash = _DASH.search(self.text, self.line_start(node.start), node.parts[0].start + 1)
        return len(dash[1]) if dash else None

    def line_below(self, node: Node, indent: int) -> int:
        """Return the start of the line after a node, and after any comments that are indented by more than `indent`."""
        comments = re.compile(rf"( {{{indent + 1},}}#.*\n)*").match(self.text, self.line_end(node.end) + 1)
        assert comments
        return comments.end()

    def follows_blank_line(self, position: int) -> bool:
        return self.text.endswith("\n\n", 0, position)

    def has_own_lines(self, entry: Entry) -> bool:
        """Return whether an entry within braces shares its lines with nothing but a comma and a comment."""
        before = self.text[self.line_start(entry.key.start) : entry.key.start]
        return not before.strip() and bool(_END_OF_FLOW_LINE.match(self.text, entry.value.end))

    def indentation(self) -> int:
        """Return how far the file indents a nested mapping."""
        for entry in self.root.entries:
            if entry.value.style == "block" and self.dash_column(entry.value) is None:
                return entry.value.parts[0].column - entry.key.column
        return 2

    def _parse(self) -> Node:
        """Build the tree from the parser's events, as ruamel's own tree forgets where an alias stood."""
        document = Node(0, 0, 0)
        open_collections = [document]
        anchors: dict[str, Node] = {}
        for event in YAML(typ="safe", pure=True).parse(self.text):
            if isinstance(event, events.CollectionEndEvent):
                closed = open_collections.pop()
                closed.end = event.end_mark.index if closed.style == "flow" else closed.parts[-1].end
            if not isinstance(event, events.NodeEvent):
                continue

            parent = open_collections[-1]
            node = Node(event.start_mark.index, event.end_mark.index, event.start_mark.column)
            if isinstance(event, events.AliasEvent):
                node.alias_of = anchors[event.anchor]
            elif event.anchor:
                anchors[event.anchor] = node
            if isinstance(event, events.CollectionStartEvent):
                node.style = "flow" if event.flow_style else "block"
                open_collections.append(node)
            elif isinstance(event, events.ScalarEvent):
                node.text = event.value
                self._correct_scalar(node, event.style, parent)
            parent.parts.append(node)
        return document.parts[0]

    def _correct_scalar(self, node: Node, style: Any, parent: Node) -> None:
        """Correct the positions of the scalars for which the parser's marks reach too far."""
        if node.start == node.end and parent.parts:
            # Nothing is written, so the mark is that of the next token.
            node.start = node.end = self.after_colon(parent.parts[-1]) or node.end
            if parent.style == "flow" and self.text.startswith(" ", node.end):
                node.end += 1  # the space has to stay with its colon, as `a:}` is one word
        elif style in ("|", ">"):
            if node.text.endswith("\n\n"):  # the blank lines are part of the value
                node.end = self.text.rfind("\n", 0, node.end)
            else:
                node.end = node.start + len(self.text[node.start : node.end].rstrip())
