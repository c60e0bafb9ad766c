"""What a route's code shows of the calls that it takes: their envelope, and the names on which it dispatches."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.discover.flow.call_graph import CallGraph
from orchestrator.discover.flow.evaluate import Flow
from orchestrator.discover.flow.scopes import Scope, last_name
from orchestrator.discover.flow.source import Where
from orchestrator.discover.flow.values import Class, Entries, Function

_VAPI_WORD = re.compile(r"toolCalls|toolCallList|toolWithToolCallList|toolCallId")
_SELECTOR = re.compile(r"(?i)(?!.*type)(.*(tool|func|fn).*|(.*\W)?name\W*)")


@dataclass(frozen=True)
class Code:
    """What answers one tool: a whole function, or a branch of one."""

    scope: Scope
    nodes: Sequence[ast.AST]
    where: Where
    whole: bool = True

    @classmethod
    def of(cls, function: Scope) -> "Code":
        return cls(function, function.nodes, function.at(function.node))


def classes_in(flow: Flow, annotation: ast.AST | None, scope: Scope) -> list[Scope]:
    return [one.scope for one in flow.annotated(annotation, scope) if isinstance(one, Class)]


def _text(node: ast.AST) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


class Handlers:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.calls = flow, CallGraph(flow)

    def around(self, function: Scope) -> list[Scope]:
        """It, what it calls or depends on, and the classes that describe its request."""
        flow, outer = self.flow, function.parent or function
        given = (
            one
            for _, default in function.given
            for node in getattr(default, "args", ())
            for one in flow.values(node, outer)
        )
        found = self.calls.reached(function, *(one.scope for one in given if isinstance(one, Function)))
        classes = [cls for one, _ in function.given for cls in classes_in(flow, one.annotation, outer)]
        for cls in classes:
            fields = flow.members.fields(cls).values()
            classes += {one for node, at in fields for one in classes_in(flow, node.annotation, at)} - set(classes)
        return [*found, *(one for cls in classes for base in flow.members.lineage(cls).classes for one in base.walk())]

    def words(self, function: Scope) -> set[str]:
        nodes = (node for scope in self.around(function) for node in scope.nodes)
        return {_text(node) or getattr(node, "arg", None) or last_name(node) for node in nodes}

    def envelopes(self, function: Scope) -> list[str]:
        """Those that it is seen to open, with an empty name if it makes do without one."""
        found = ["vapi"] * any(map(_VAPI_WORD.fullmatch, self.words(function)))
        for node in (node for scope in self.around(function) for node in scope.nodes):
            match node:
                case (
                    ast.Call(args=[ast.Constant(value="args"), ast.Name()])
                    | ast.Compare(left=ast.Constant(value="args"))
                    | ast.BoolOp(values=[ast.Call(args=[ast.Constant(value="args"), *_]), *_, ast.Name()])
                ):
                    found += ["retell", ""]
                case ast.Constant(value="args") | ast.AnnAssign(target=ast.Name(id="args")):
                    found.append("retell")
        return list(dict.fromkeys(found))

    def branches(self, function: Scope) -> dict[str, Code]:
        """By the tool's name that leads to each."""
        found: dict[str, Code] = {}
        for scope in self.calls.reached(function):
            for node in scope.nodes:
                for name, code in self._branches_at(node, scope):
                    found.setdefault(name, code)
        return found

    def _branches_at(self, node: ast.AST, scope: Scope) -> Iterator[tuple[str, Code]]:
        def named(test: ast.AST, body: Sequence[ast.AST]) -> Iterator[tuple[str, Code]]:
            code = Code(scope, [one for part in body for one in ast.walk(part)], scope.at(test), whole=False)
            parts = (one for one in ast.walk(test) if isinstance(one, ast.Constant | ast.Name | ast.Attribute))
            return ((name, code) for one in parts if (name := self.flow.literal(one, scope)))

        match node:
            case ast.If(test=test, body=body):
                for one in ast.walk(test):
                    if isinstance(one, ast.Compare) and _SELECTOR.fullmatch(ast.unparse(one.left)[:200]):
                        is_guard = isinstance(one.ops[0], ast.NotEq | ast.NotIn)
                        for name, code in named(one.comparators[0], [scope.node] if is_guard else body):
                            if not (is_guard and self._table(one.comparators[0], scope)):
                                yield name, code
            case ast.Match(subject=subject, cases=cases) if _SELECTOR.fullmatch(ast.unparse(subject)[:200]):
                yield from (pair for case in cases for pair in named(case.pattern, case.body))
            case ast.Subscript(value=table) | ast.Call(func=ast.Attribute(value=table, attr="get")):
                yield from self._table(table, scope)

    def _table(self, node: ast.AST, scope: Scope) -> list[tuple[str, Code]]:
        flow = self.flow
        return [
            (name, Code.of(function.scope))
            for table in flow.values(node, scope)
            if isinstance(table, Entries)
            for key, value in table.pairs
            if (name := flow.literal(key, table.scope))
            for function in flow.values(value, table.scope)[:1]
            if isinstance(function, Function)
        ]
