"""A draft as `orch.yaml`: each finding with the file and line that it came from."""

from typing import Any

from ruamel.yaml.comments import CommentedMap, CommentedSeq

from orchestrator.contract.schema import SCHEMAS
from orchestrator.formats.documents import yaml_text

from .found import Draft, Path

ORDER = ("version", "runtime", "model", "vars", "worlds", "tool_defaults", "tools", "agents", "open_questions")
_HEADER = (
    f"# yaml-language-server: $schema={SCHEMAS}/contract.json\n"
    "# Read from the source by `orch discover`. It is yours to edit: orch never writes over it.\n"
)
_WIDTH = 60  # the most that is written on one line in braces


def document(draft: Draft) -> dict[str, Any]:
    questions = [question.as_written() for question in draft.questions]
    whole = {**draft.contract, "open_questions": questions}
    return {key: whole[key] for key in ORDER if whole.get(key)}


def _commented(value: Any, path: Path, sources: dict[Path, str]) -> Any:
    if not isinstance(value, dict | list):
        return value
    pairs = list(value.items() if isinstance(value, dict) else enumerate(value))
    children = {key: _commented(item, (*path, key), sources) for key, item in pairs}
    node: Any = CommentedMap(children) if isinstance(value, dict) else CommentedSeq(children.values())
    noted = any(len(other) > len(path) and other[: len(path)] == path for other in sources)
    if not noted and len(path) > 1 and len(repr(value)) <= _WIDTH and path[0] != "open_questions":
        node.fa.set_flow_style()
    for key, child in children.items():
        if source := sources.get((*path, key)):
            comment = "".join(char if char.isprintable() else "?" for char in source)
            is_block_item = isinstance(value, list) and isinstance(child, dict) and not child.fa.flow_style()  # type: ignore[attr-defined]
            (child if is_block_item else node).yaml_add_eol_comment(
                comment, next(iter(child)) if is_block_item else key, column=0
            )
    return node


def render(draft: Draft) -> str:
    sections = [yaml_text(_commented({key: value}, (), draft.sources)) for key, value in document(draft).items()]
    return _HEADER + "\n".join(sections)
