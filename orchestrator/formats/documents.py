"""Read YAML and JSON within limits, and write YAML.

A file that is small on disk can take all memory or time: YAML's aliases multiply, and deep nesting overflows the stack.
So a YAML document is measured as a tree of nodes, in which an alias is only a pointer, before any value is built.
"""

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
    """A YAML document is too large or too deep. `at` is the node or the event at which that was seen."""

    def __init__(self, limit: str, at: Any = None, detail: str = "") -> None:
        super().__init__(limit + detail)
        self.limit = limit
        self.line: int = at.start_mark.line + 1 if at else 1


class _LimitedComposer(Composer):
    """Stops parsing as soon as a document has too many values as it is written, or is too deep."""

    _written = 0
    _level = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._written += 1
        if self._written > _MAX_WRITTEN:
            raise PastLimit(f"more than {_MAX_WRITTEN:,} values", self.parser.peek_event(), ". Keep bulky data in JSON")
        if self._level > MAX_DEPTH:
            raise PastLimit(TOO_DEEP, self.parser.peek_event())
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        return node


def _child_nodes(node: Any) -> list[Any]:
    if not isinstance(node, MappingNode):
        return list(node.value)
    children = []
    for key, value in node.value:
        children += [key, value]
    return children


def _check_expanded(root: Any) -> None:
    """Raise `PastLimit` if the document would be too large or too deep with its aliases expanded."""
    waiting = [(root, 0)]
    values = 1
    size = 0
    while waiting:
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise PastLimit(TOO_DEEP, node, ", or an alias contains itself")
        if isinstance(node, ScalarNode):
            size += len(node.value)
        else:
            values += len(node.value)
            waiting += [(child, depth + 1) for child in _child_nodes(node)]
        if values > MAX_VALUES:
            raise PastLimit(f"more than {MAX_VALUES:,} values", node, " once aliases are expanded")
        if size > MAX_BYTES:
            raise PastLimit(f"more than {MAX_BYTES >> 20} MB", node, " once aliases are expanded")


def yaml_tree(text: str) -> Any:
    """Return the root node of a YAML document, or None if it is empty. Raises `PastLimit` or `YAMLError`."""
    if len(text) > _MAX_TEXT:
        raise PastLimit(f"more than {_MAX_TEXT >> 20} MB", detail=" of YAML. Keep bulky data in JSON")
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _LimitedComposer
    root = yaml.compose(text)
    if root is not None:
        _check_expanded(root)
    return root


def too_deep(data: Any) -> bool:
    """Return whether lists and mappings are nested beyond the limit. It goes level by level, with no recursion."""
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                below += value.values()
            elif isinstance(value, list):
                below += value
        if not below:
            return False
        level = below
    return True


class _Constructor(SafeConstructor):
    def untagged(self, _: str, node: Any) -> Any:
        """Build a value as if it lacked its tag. A format may have tags of its own, such as Compose's `!override`."""
        if isinstance(node, ScalarNode):
            return node.value
        if isinstance(node, MappingNode):
            return self.construct_yaml_map(node)
        return self.construct_yaml_seq(node)


_Constructor.add_multi_constructor("!", _Constructor.untagged)
# YAML 1.1 gives a lone `=` a type of its own, for which ruamel has no constructor.
_Constructor.add_constructor("tag:yaml.org,2002:value", _Constructor.construct_yaml_str)


def _yaml_data(name: str, text: str) -> Any:
    try:
        root = yaml_tree(text)
        if root is None:
            return None
        constructor = _Constructor(loader=YAML(typ="safe", pure=True))
        return jsonable(constructor.construct_document(root))
    except PastLimit as limit:
        raise WorldUsageError(f"{name}:{limit.line}: {limit}") from None
    except (YAMLError, TypeError) as error:
        raise ValueError(str(error).replace('"<unicode string>"', name)) from None


def parse_data(name: str, content: bytes | str, *, yaml: bool = True) -> Any:
    """Return the data in JSON or YAML. Raises `WorldUsageError` past a limit, and `ValueError` if it is neither."""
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
