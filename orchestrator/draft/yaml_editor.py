"""Make a YAML text hold other data, by replacing only the characters that have to change.

A round trip through ruamel.yaml would also respace braces, refold long lines and indent every list alike, and each of
those would be a line in the diff that the user is asked to accept.

So the editor walks the old data, the new data and the parser's nodes together. Where a collection only gains, loses or
changes entries, it goes inside. Otherwise it writes that value anew. Every edit refers to positions in the original
text, and all are applied at the end, so no edit moves another.

An alias must not change along with its anchor. The editor remembers what each changed node used to hold, and writes
that out in place of its aliases.

YAML has more forms than this handles, so the result is only a candidate: `editing.edited` parses it again.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .yaml_positions import Entry, Node, YamlText
from .yaml_writer import BlockWriter, comment, inline, inline_entries, inline_items, is_nested, same

# After a key's colon: any anchor, tag or opening of a block of text, and then a comment.
_COMMENT_AFTER_COLON = re.compile(r"(?:\s+[&!|>]\S*)*(\s+#.*)")


@dataclass(frozen=True)
class _Edit:
    start: int
    end: int
    text: str


class YamlEditor:
    """Makes one edit of one text, whose root is a mapping.

    `note` becomes a comment on what changes. A method's `with_note` is false if an entry further out takes the note.
    """

    def __init__(
        self, text: str, note: str, literal_blocks: bool, section_order: list[str], sections_of_names: tuple[str, ...]
    ) -> None:
        """A section is a top-level key. In a new one of `sections_of_names`, each entry gets its own note."""
        self._text = text
        self._source = YamlText(text)
        self._root = self._source.root
        self._note = comment(note) if note.strip() else ""
        self._writer = BlockWriter(self._source.indentation(), literal_blocks)
        self._section_order = section_order
        self._sections_of_names = sections_of_names
        self._edits: list[_Edit] = []
        self._old_values: dict[Node, Any] = {}
        """What each node that changes or goes used to hold, which its aliases must go on holding."""

    def edit(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
        """Return the text, which holds `old`, changed so that it holds `new`."""
        if self._root.style == "flow" and self._note:
            self._insert(self._source.line_start(self._root.start), f"{self._note}\n")
        self._edit_mapping(self._root, old, new, depth=0, with_note=self._root.style == "block")
        self._write_out_aliases()

        pieces = []
        position = 0
        for edit in sorted(self._edits, key=lambda edit: (edit.start, edit.end)):
            pieces += [self._text[position : edit.start], edit.text]
            position = max(position, edit.end)
        return "".join(pieces) + self._text[position:]

    def _replace(self, start: int, end: int, text: str) -> None:
        self._edits.append(_Edit(start, end, text))

    def _insert(self, position: int, text: str) -> None:
        self._replace(position, position, text)

    def _delete(self, start: int, end: int) -> None:
        self._replace(start, end, "")

    # Mappings

    def _edit_mapping(
        self, mapping: Node, old: Mapping[str, Any], new: Mapping[str, Any], depth: int, with_note: bool
    ) -> None:
        entries = mapping.entries
        written = {entry.name for entry in entries}
        # The merge key `<<` is in neither `old` nor `new`, and it stays. What it brings is added only to override it.
        kept = [index for index, entry in enumerate(entries) if entry.name in new or entry.name not in old]
        added = {name: new[name] for name in _changed_keys(old, new) if name not in written}

        for index, entry in enumerate(entries):
            if index not in kept:
                self._remember(entry.value, old[entry.name])
                if mapping.style == "block":
                    self._remove_from_block(entry, is_section=depth == 0)
                else:
                    self._remove_from_braces(entries, index, kept, has_additions=bool(added))
            elif entry.name in old and not same(old[entry.name], new[entry.name]):
                self._change_value(mapping, entry, old[entry.name], new[entry.name], depth + 1, with_note)

        if not added:
            return
        if mapping.style == "flow":
            position = entries[-1].value.end if entries else mapping.end - 1
            separator = ", " if kept else ""
            self._insert(position, separator + inline_entries(added))
        elif depth == 0:
            for name in sorted(added, key=self._section_rank):
                self._add_section(name, added[name])
        else:
            indent = entries[0].key.column
            for name, value in added.items():
                lines = self._writer.entry(name, value, indent)
                self._insert(self._source.line_below(mapping, indent), self._joined(lines, with_note))

    def _remove_from_block(self, entry: Entry, is_section: bool) -> None:
        start = self._source.line_start(entry.key.start)
        if is_section and self._source.follows_blank_line(start):
            below = self._source.line_below(entry.value, 0)
            if self._text[below : below + 1] in ("", "\n"):
                start -= 1  # the section takes with it the blank line that set it apart
        self._delete(start, self._source.line_below(entry.value, entry.key.column))

    def _remove_from_braces(self, entries: list[Entry], index: int, kept: list[int], has_additions: bool) -> None:
        """Remove an entry with its lines, or else with the comma after it, or else with the comma before it."""
        entry = entries[index]
        if not has_additions and self._source.has_own_lines(entry):
            self._delete(self._source.line_start(entry.key.start), self._source.line_end(entry.value.end) + 1)
        elif kept and index < kept[-1]:
            self._delete(entry.key.start, entries[index + 1].key.start)
        elif index > 0:
            self._delete(entries[index - 1].value.end, entry.value.end)
        else:
            self._delete(entry.key.start, entry.value.end)

    def _add_section(self, name: str, value: Any) -> None:
        """Add a top-level key at its usual place, with a blank line if the file sets its sections apart."""
        sections = self._root.entries
        indent = sections[0].key.column
        if name in self._sections_of_names and isinstance(value, Mapping) and value:
            text = f"{' ' * indent}{name}:\n"
            for key, item in value.items():
                text += self._joined(self._writer.entry(key, item, indent + self._writer.step), with_note=True)
        else:
            text = self._joined(self._writer.entry(name, value, indent), with_note=True)

        is_spaced = any(self._source.follows_blank_line(section.key.start) for section in sections[1:])
        gap = "\n" if is_spaced else ""
        earlier = [section for section in sections if self._section_rank(section.name) <= self._section_rank(name)]
        if earlier:
            self._insert(self._source.line_below(earlier[-1].value, indent), gap + text)
        else:
            self._insert(self._source.line_start(sections[0].key.start), text + gap)

    def _section_rank(self, name: str) -> int:
        if name in self._section_order:
            return self._section_order.index(name)
        return len(self._section_order)

    # Values

    def _change_value(self, parent: Node, entry: Entry, old: Any, new: Any, depth: int, with_note: bool) -> None:
        if not _can_edit_in_place(entry.value, old, new):
            self._remember(entry.value, old)
            if parent.style == "flow":
                self._rewrite_in_braces(entry, new)
            else:
                self._rewrite_in_block(parent, entry, new, with_note)
            return

        self._old_values[entry.value] = old
        is_block = entry.value.style == "block"
        if isinstance(old, Mapping):
            changed = _changed_keys(old, new)
            # A tool or a world with several changes gets one note, on its name.
            notes_go_inside = is_block and not (depth > 1 and len(changed) > 1)
            self._edit_mapping(entry.value, old, new, depth, with_note and notes_go_inside)
            if with_note and changed and not notes_go_inside:
                self._add_note(entry)
        elif is_block:
            self._append_to_block(entry, new[len(old) :], with_note)
        else:
            self._insert(entry.value.parts[-1].end, f", {inline_items(new[len(old) :])}")
            if with_note:
                self._add_note(entry)

    def _append_to_block(self, entry: Entry, items: Sequence[Any], with_note: bool) -> None:
        indent = self._source.dash_column(entry.value)
        if indent is None:
            indent = entry.key.column
        position = self._source.line_below(entry.value, indent)
        for item in items:
            self._insert(position, self._joined(self._writer.item(item, indent), with_note))

    def _rewrite_in_braces(self, entry: Entry, new: Any) -> None:
        after_colon = self._source.after_colon(entry.key)
        end = max(entry.value.end, entry.key.end)
        if after_colon:
            self._replace(after_colon, end, f" {inline(new)}")
        else:
            self._replace(entry.key.end, end, f": {inline(new)}")

    def _rewrite_in_block(self, parent: Node, entry: Entry, new: Any, with_note: bool) -> None:
        value = entry.value
        after_colon = self._source.after_colon(entry.key)
        column = after_colon - self._source.line_start(after_colon)
        force_block = value.style == "block" or (parent is self._root and is_nested(new))
        first, *below = self._writer.value(new, entry.key.column, column, force_block)

        starts_on_keys_line = value.start < self._source.line_end(after_colon) and value.start < value.end
        if first and starts_on_keys_line:
            spacing = self._text[after_colon : value.start] or " "  # the user may have aligned the values
            first = spacing + first.removeprefix(" ")

        users_comment = self._trailing_comment(entry)
        if with_note and users_comment.strip():
            self._add_note(entry)
            with_note = False
        text = self._joined([first + users_comment, *below], with_note)
        self._replace(after_colon, self._source.line_end(value.end), text.removesuffix("\n"))

    def _trailing_comment(self, entry: Entry) -> str:
        """Return the comment on an entry's line, with the spaces before it."""
        after_colon = self._source.after_colon(entry.key)
        found = _COMMENT_AFTER_COLON.fullmatch(self._text[after_colon : self._source.line_end(after_colon)])
        if found:
            return found[1]
        if entry.value.style == "block":
            return ""
        return self._text[entry.value.end : self._source.line_end(entry.value.end)]

    # Notes

    def _joined(self, lines: list[str], with_note: bool) -> str:
        """Return new lines as text, with the note at the end of the first."""
        if with_note and self._note:
            lines = [f"{lines[0]}  {self._note}", *lines[1:]]
        return "\n".join(lines) + "\n"

    def _add_note(self, entry: Entry) -> None:
        """Put the note on an entry that stays in its place: at the end of its line if that is free, or else above."""
        start = self._source.line_start(entry.key.start)
        end = self._source.line_end(entry.key.end)
        line_above = self._text[self._source.line_start(max(start - 1, 0)) : start]
        if not self._note or line_above.strip() == self._note or self._text[start:end].endswith(self._note):
            return
        used_until = entry.value.end
        if used_until > end:
            used_until = self._source.after_colon(entry.key)
        if used_until < end:
            self._insert(start, f"{' ' * entry.key.column}{self._note}\n")
        else:
            self._insert(end, f"  {self._note}")

    # Aliases

    def _remember(self, node: Node, old: Any) -> None:
        """Record what a node and all within it held, before it is removed or written anew."""
        self._old_values[node] = old
        if isinstance(old, Mapping):
            for entry in node.entries:
                self._old_values[entry.key] = entry.name
                if entry.name in old:
                    self._remember(entry.value, old[entry.name])
        elif isinstance(old, list):
            for part, item in zip(node.parts, old, strict=False):
                self._remember(part, item)

    def _write_out_aliases(self) -> None:
        for node in self._root.walk():
            if node.alias_of not in self._old_values:
                continue
            is_replaced_already = any(edit.start <= node.start < edit.end for edit in self._edits)
            if not is_replaced_already:
                self._replace(node.start, node.end, inline(self._old_values[node.alias_of]))


def _changed_keys(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Return the keys that are new, or have a new value."""
    return [key for key in new if key not in old or not same(old[key], new[key])]


def _can_edit_in_place(node: Node, old: Any, new: Any) -> bool:
    """Return whether a change can be made within a collection as it is written."""
    if not node.parts:
        return False
    if isinstance(old, list) and isinstance(new, list | tuple):
        return same(old, new[: len(old)])
    if not isinstance(old, Mapping) or not isinstance(new, Mapping):
        return False
    kept = [key for key in old if key in new]
    if not kept or kept != list(new)[: len(kept)]:
        return False  # the order of keys can matter
    # A key that a merge key brings cannot be taken away.
    has_merge_key = any(entry.name == "<<" for entry in node.entries)
    return not has_merge_key or len(kept) == len(old)
