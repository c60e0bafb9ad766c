"""Writes a draft as orch.yaml, with the file and line that each finding came from in a comment."""

from typing import Any

from ruamel.yaml.comments import CommentedMap, CommentedSeq

from orchestrator.contract.schema import SCHEMAS
from orchestrator.formats.documents import yaml_text

from .findings import Draft, KeyPath

ORDER = ("version", "clock", "runtime", "model", "vars", "worlds", "tool_defaults", "tools", "agents", "open_questions")
_HEADER = (
    f"# yaml-language-server: $schema={SCHEMAS}/contract.json\n"
    "# Read from the source by `orch discover`. It is yours to edit: orch never writes over it.\n"
)
_MAX_INLINE_WIDTH = 60


def document(draft: Draft) -> dict[str, Any]:
    """Return the contract and its open questions as plain data, without the sections that are empty."""
    sections = {**draft.contract, "open_questions": [question.as_written() for question in draft.questions]}
    return {key: sections[key] for key in ORDER if sections.get(key)}


def render(draft: Draft) -> str:
    """Return the text of orch.yaml."""
    sections = [yaml_text(_commented({key: value}, (), draft.sources)) for key, value in document(draft).items()]
    return _HEADER + "\n".join(sections)


def _commented(value: Any, path: KeyPath, sources: dict[KeyPath, str]) -> Any:
    node: Any
    if isinstance(value, dict):
        children = {key: _commented(item, (*path, key), sources) for key, item in value.items()}
        node = CommentedMap(children)
    elif isinstance(value, list):
        children = {index: _commented(item, (*path, index), sources) for index, item in enumerate(value)}
        node = CommentedSeq(children.values())
    else:
        return value
    if _fits_on_one_line(value, path, sources):
        node.fa.set_flow_style()
    for key in children:
        source = sources.get((*path, key))
        if source:
            _add_comment(node, key, source)
    return node


def _fits_on_one_line(value: object, path: KeyPath, sources: dict[KeyPath, str]) -> bool:
    if len(path) < 2 or path[0] == "open_questions":
        return False
    has_comments = any(len(other) > len(path) and other[: len(path)] == path for other in sources)
    return not has_comments and len(repr(value)) <= _MAX_INLINE_WIDTH


def _add_comment(node: Any, key: str | int, source: str) -> None:
    comment = "".join(character if character.isprintable() else "?" for character in source)
    child = node[key]
    if isinstance(node, list) and isinstance(child, CommentedMap) and not child.fa.flow_style():
        # A mapping in a list starts on the line of its first key.
        child.yaml_add_eol_comment(comment, next(iter(child)), column=0)
    else:
        node.yaml_add_eol_comment(comment, key, column=0)
