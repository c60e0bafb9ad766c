"""Makes a YAML text mean other data, by cutting and inserting at the parser's positions.

A round trip through ruamel.yaml would also respace braces, refold long lines and indent every list alike, and each of
those would be a line in the diff that the user is asked to accept.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events

from .spelling import Style, comment, inline, is_nested, same


@dataclass(eq=False)
class _Node:
    start: int
    end: int
    column: int
    style: str = ""
    """`flow` or `block` for a collection."""
    text: str = ""
    parts: list["_Node"] = field(default_factory=list)
    """Items, or keys and values in turn."""
    alias_of: "_Node | None" = None

    @property
    def pairs(self) -> list[tuple["_Node", "_Node"]]:
        return list(zip(self.parts[::2], self.parts[1::2], strict=True))

    def walk(self) -> Iterator["_Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()


def _tree(text: str) -> _Node:
    """From events, as the composer forgets where an alias stood."""
    stack = [_Node(0, 0, 0)]
    anchors: dict[str, _Node] = {}
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, events.CollectionEndEvent):
            node = stack.pop()
            node.end = event.end_mark.index if node.style == "flow" else node.parts[-1].end
        elif isinstance(event, events.NodeEvent):
            node, siblings = (
                _Node(event.start_mark.index, event.end_mark.index, event.start_mark.column),
                stack[-1].parts,
            )
            if isinstance(event, events.AliasEvent):
                node.alias_of = anchors[event.anchor]
            elif event.anchor:
                anchors[event.anchor] = node
            if isinstance(event, events.CollectionStartEvent):
                node.style = "flow" if event.flow_style else "block"
                stack.append(node)
            elif isinstance(event, events.ScalarEvent):
                node.text = event.value
                if node.start == node.end and siblings:  # nothing is written, and the mark is the next token's
                    node.start = node.end = _after_colon(text, siblings[-1]) or node.end
                    node.end += stack[-1].style == "flow" and text.startswith(" ", node.end)  # `a:}` is one word
                elif event.style in ("|", ">") and not node.text.endswith("\n\n"):
                    node.end = node.start + len(text[node.start : node.end].rstrip())
                elif event.style in ("|", ">"):
                    node.end = text.rfind("\n", 0, node.end)
            siblings.append(node)
    return stack[0].parts[0]


def _after_colon(text: str, key: _Node) -> int:
    found = re.compile(r"[ \t]*:").match(text, key.end)
    return found.end() if found else 0


class Splicer:
    def __init__(self, text: str, note: str, literals: bool, order: list[str], named: tuple[str, ...]) -> None:
        """`order` is that of the top-level keys, and `named` are those whose entries each take the note."""
        self._text, self._root, self._order, self._named = text, _tree(text), order, named
        self._note = comment(note) if note.strip() else ""
        steps = [
            value.parts[0].column - key.column
            for key, value in self._root.pairs
            if value.style == "block" and not self._is_list(value)
        ]
        self._style = Style(steps[0] if steps else 2, literals)
        self._cuts: list[tuple[int, int, str]] = []
        self._was: dict[_Node, Any] = {}
        """What each node that changes or goes used to mean, which its aliases must go on meaning."""

    def spliced(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
        if self._root.style == "flow" and self._note:
            self._insert(self._line_start(self._root.start), f"{self._note}\n")
        self._mapping(self._root, old, new, 0, self._root.style == "block")
        for node in self._root.walk():
            if node.alias_of in self._was and not any(start <= node.start < end for start, end, _ in self._cuts):
                self._cuts.append((node.start, node.end, inline(self._was[node.alias_of])))
        pieces, at = [], 0
        for start, end, text in sorted(self._cuts, key=lambda cut: cut[:2]):
            pieces += [self._text[at:start], text]
            at = max(at, end)
        return "".join([*pieces, self._text[at:]])

    def _line_start(self, at: int) -> int:
        return self._text.rfind("\n", 0, at) + 1

    def _line_end(self, at: int) -> int:
        return self._text.index("\n", at)

    def _dash(self, node: _Node) -> re.Match[str] | None:
        """The first dash of a block list."""
        return re.compile(r"^( *)-\s", re.M).search(self._text, self._line_start(node.start), node.parts[0].start + 1)

    def _is_list(self, node: _Node) -> bool:
        return self._dash(node) is not None

    def _below(self, node: _Node, indent: int) -> int:
        """The line after a value, and after the comments that are indented under it."""
        under = re.compile(rf"( {{{indent + 1},}}#.*\n)*").match(self._text, self._line_end(node.end) + 1)
        assert under
        return under.end()

    def _insert(self, at: int, text: str) -> None:
        self._cuts.append((at, at, text))

    def _noted(self, lines: list[str], noting: bool) -> str:
        first = f"{lines[0]}  {self._note}" if noting and self._note else lines[0]
        return "".join(f"{line}\n" for line in (first, *lines[1:]))

    def _mark(self, key: _Node, value: _Node) -> None:
        """The note, on an entry that stays in its place."""
        start, end = self._line_start(key.start), self._line_end(key.end)
        above = self._text[self._line_start(max(start - 1, 0)) : start].strip()
        if not self._note or self._note == above or self._text[start:end].endswith(self._note):
            return
        rest = self._text[value.end if value.end <= end else _after_colon(self._text, key) : end]
        if rest:
            self._insert(start, f"{' ' * key.column}{self._note}\n")
        else:
            self._insert(end, f"  {self._note}")

    def _forget(self, node: _Node, old: Any) -> None:
        self._was[node] = old
        if isinstance(old, Mapping):
            for key, value in node.pairs:
                self._was[key] = key.text
                if key.text in old:
                    self._forget(value, old[key.text])
        elif isinstance(old, list):
            for part, item in zip(node.parts, old, strict=False):
                self._forget(part, item)

    def _can_stay(self, node: _Node, old: Any, new: Any) -> bool:
        """Whether the change can be made within a collection as it is written."""
        if not node.parts:
            return False
        if isinstance(old, list) and isinstance(new, list | tuple):
            return same(old, new[: len(old)])
        if not isinstance(old, Mapping) or not isinstance(new, Mapping):
            return False
        kept, own = [key for key in old if key in new], [key.text for key, _ in node.pairs]
        # A key that a merge key brings cannot be taken away, and the order of keys can matter.
        return bool(kept) and kept == list(new)[: len(kept)] and ("<<" not in own or len(kept) == len(old))

    def _change(self, node: _Node, key: _Node, value: _Node, old: Any, new: Any, depth: int, noting: bool) -> None:
        if not self._can_stay(value, old, new):
            self._forget(value, old)
            self._replace(node, key, value, new, noting)
            return
        self._was[value] = old
        if isinstance(old, Mapping):
            several = depth > 1 and sum(name not in old or not same(old[name], new[name]) for name in new) > 1
            within = value.style == "block" and not several
            self._mapping(value, old, new, depth, noting and within)
        elif within := value.style == "block":
            dash = self._dash(value)
            indent = len(dash[1]) if dash else key.column
            for item in new[len(old) :]:
                self._insert(self._below(value, indent), self._noted(self._style.item(item, indent), noting))
        else:
            self._insert(value.parts[-1].end, f", {inline(new[len(old) :])[1:-1]}")
        only_removed = isinstance(old, Mapping) and all(name in old and same(old[name], new[name]) for name in new)
        if noting and not within and not only_removed:
            self._mark(key, value)

    def _replace(self, node: _Node, key: _Node, value: _Node, new: Any, noting: bool) -> None:
        colon = _after_colon(self._text, key)
        if node.style == "flow":
            self._cuts.append((colon or key.end, max(value.end, key.end), f"{'' if colon else ':'} {inline(new)}"))
            return
        end, first_end = self._line_end(value.end), self._line_end(colon)
        spread = value.style == "block" or (node is self._root and is_nested(new))
        head, *below = self._style.value(new, key.column, colon - self._line_start(colon), spread)
        if value.start < first_end and value.start < value.end and head:
            head = (self._text[colon : value.start] or " ") + head[1:]
        opening = re.fullmatch(r"(?:\s+[&!|>]\S*)*(\s+#.*)", self._text[colon:first_end])
        remark = opening[1] if opening else self._text[value.end : end] if value.style != "block" else ""
        if noting and remark.strip():
            self._mark(key, value)
        text = self._noted([head + remark, *below], noting and not remark.strip())
        self._cuts.append((colon, end, text[:-1]))

    def _mapping(self, node: _Node, old: Mapping[str, Any], new: Mapping[str, Any], depth: int, noting: bool) -> None:
        pairs = node.pairs
        own = [key.text for key, _ in pairs]
        kept = [index for index, name in enumerate(own) if name in new or name not in old]
        added = [name for name in new if name not in own and not (name in old and same(old[name], new[name]))]
        for index, (key, value) in enumerate(pairs):
            if index not in kept:
                self._forget(value, old[key.text])
                if node.style == "block":
                    start = self._line_start(key.start)
                    # A section takes the blank line that set it apart.
                    start -= depth == 0 and self._text.endswith("\n\n", 0, start) and self._ends_a_run(value)
                    self._cuts.append((start, self._below(value, key.column), ""))
                elif not added and self._has_its_own_lines(key, value):
                    self._cuts.append((self._line_start(key.start), self._line_end(value.end) + 1, ""))
                elif kept and index < kept[-1]:
                    self._cuts.append((key.start, pairs[index + 1][0].start, ""))
                else:
                    self._cuts.append((pairs[index - 1][1].end if index else key.start, value.end, ""))
            elif key.text in old and not same(old[key.text], new[key.text]):
                self._change(node, key, value, old[key.text], new[key.text], depth + 1, noting)
        if node.style == "flow":
            if added:
                at = pairs[-1][1].end if pairs else node.end - 1
                self._insert(at, ", " * bool(kept) + inline({name: new[name] for name in added})[1:-1])
        elif depth:
            indent = pairs[0][0].column
            for name in added:
                lines = self._style.entry(name, new[name], indent)
                self._insert(self._below(node, indent), self._noted(lines, noting))
        else:
            for name in sorted(added, key=self._rank):
                self._section(name, new[name])

    def _has_its_own_lines(self, key: _Node, value: _Node) -> bool:
        before = self._text[self._line_start(key.start) : key.start]
        return not before.strip() and bool(re.compile(r" *,? *(#.*)?\n").match(self._text, value.end))

    def _ends_a_run(self, value: _Node) -> bool:
        return self._text[self._below(value, 0) :][:1] in ("", "\n")

    def _rank(self, name: str) -> int:
        return self._order.index(name) if name in self._order else len(self._order)

    def _section(self, name: str, value: Any) -> None:
        pairs, style = self._root.pairs, self._style
        indent = pairs[0][0].column
        if name in self._named and isinstance(value, Mapping) and value:
            entries = (style.entry(key, item, indent + style.step) for key, item in value.items())
            text = f"{' ' * indent}{name}:\n" + "".join(self._noted(lines, True) for lines in entries)
        else:
            text = self._noted(style.entry(name, value, indent), True)
        gap = "\n" * any(self._text.endswith("\n\n", 0, key.start) for key, _ in pairs[1:])
        earlier = [one for key, one in pairs if self._rank(key.text) <= self._rank(name)]
        if earlier:
            self._insert(self._below(earlier[-1], indent), gap + text)
        else:
            self._insert(self._line_start(pairs[0][0].start), text + gap)
