"""YAML and JSON within limits, so that a file that is small on disk cannot take all memory or time."""

import io
import json
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from orchestrator.errors import WorldUsageError
from orchestrator.values import jsonable

from .text import decode

MAX_BYTES = 10 << 20
MAX_DEPTH = 50
MAX_VALUES = 200_000
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
# The YAML parser is slow, and these bound its time.
_MAX_WRITTEN = 50_000
_MAX_TEXT = 2 << 20


class PastLimit(Exception):
    def __init__(self, cause: str, at: Any = None) -> None:
        super().__init__(cause)
        self.line: int = at.start_mark.line + 1 if at else 1


class _Composer(Composer):
    _written = _level = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._written += 1
        if self._written > _MAX_WRITTEN:
            raise PastLimit(f"more than {_MAX_WRITTEN:,} values. Keep bulky data in JSON", self.parser.peek_event())
        if self._level > MAX_DEPTH:
            raise PastLimit(TOO_DEEP, self.parser.peek_event())
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        return node


def _check_expanded(root: Any) -> None:
    waiting, values, size = [(root, 0)], 1, 0
    while waiting:
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise PastLimit(f"{TOO_DEEP}, or an alias contains itself", node)
        if isinstance(node, ScalarNode):
            size += len(node.value)
        else:
            inner = [one for pair in node.value for one in pair] if isinstance(node, MappingNode) else node.value
            values += len(node.value)
            waiting += [(one, depth + 1) for one in inner]
        if values > MAX_VALUES or size > MAX_BYTES:
            amount = f"{MAX_VALUES:,} values" if values > MAX_VALUES else f"{MAX_BYTES >> 20} MB"
            raise PastLimit(f"more than {amount} once aliases are expanded", node)


def yaml_tree(text: str) -> Any:
    """The root node, or None for an empty document."""
    if len(text) > _MAX_TEXT:
        raise PastLimit(f"more than {_MAX_TEXT >> 20} MB of YAML. Keep bulky data in JSON")
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _Composer
    root = yaml.compose(text)
    if root is not None:
        _check_expanded(root)
    return root


def too_deep(data: Any) -> bool:
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        inner = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        level = [item for items in inner for item in items]
        if not level:
            return False
    return True


class _Constructor(SafeConstructor):
    def untagged(self, _: str, node: Any) -> Any:
        """A format's own tags, such as Compose's `!override`, leave the value as it is."""
        if isinstance(node, ScalarNode):
            return node.value
        return self.construct_yaml_map(node) if isinstance(node, MappingNode) else self.construct_yaml_seq(node)


_Constructor.add_multi_constructor("!", _Constructor.untagged)


def _yaml_data(name: str, text: str) -> Any:
    try:
        root = yaml_tree(text)
        return root and jsonable(_Constructor(loader=YAML(typ="safe", pure=True)).construct_document(root))
    except PastLimit as limit:
        raise WorldUsageError(f"{name}:{limit.line}: {limit}") from None
    except (YAMLError, TypeError) as error:
        raise ValueError(str(error).replace('"<unicode string>"', name)) from None


def parse_data(name: str, content: bytes | str, *, yaml: bool = True) -> Any:
    """JSON or YAML as people save it. Raises `WorldUsageError` past a limit, and `ValueError` if it is neither."""
    text = content if isinstance(content, str) else decode(name, content)
    try:
        data = json.loads(text)
    except RecursionError:
        raise WorldUsageError(f"{name}: {TOO_DEEP}") from None
    except ValueError:
        if not yaml:
            raise
        return _yaml_data(name, text)
    if too_deep(data):
        raise WorldUsageError(f"{name}: {TOO_DEEP}")
    return data


def yaml_text(data: Any) -> str:
    """Write data as YAML, with lists indented and no line folded. ruamel's comments and flow styles are kept."""
    yaml = YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 10_000
    output = io.StringIO()
    yaml.dump(data, output)
    return output.getvalue()
