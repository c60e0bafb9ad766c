"""Read what a handler's code shows of the calls that it takes: their envelope, and the names on which it dispatches."""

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
# An expression that holds the name of the tool that is called, such as `tool_name` or `call["name"]`.
_SELECTOR = re.compile(r"(?i)(?!.*type)(.*(tool|func|fn).*|(.*\W)?name\W*)")


@dataclass(frozen=True)
class ToolCode:
    """The code that answers one tool: a whole function, or a branch of one."""

    scope: Scope
    nodes: Sequence[ast.AST]
    where: Where
    is_whole_function: bool

    @classmethod
    def of(cls, function: Scope) -> "ToolCode":
        return cls(function, function.nodes, function.at(function.node), is_whole_function=True)


def classes_in(flow: Flow, annotation: ast.AST | None, scope: Scope) -> list[Scope]:
    """Return the repo's classes that an annotation names."""
    return [value.scope for value in flow.annotated(annotation, scope) if isinstance(value, Class)]


class Handlers:
    """Answers questions about handlers, and remembers the answers, as each is asked for every tool."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.calls = CallGraph(flow)
        self._envelopes: dict[Scope, list[str]] = {}
        self._branches: dict[Scope, dict[str, ToolCode]] = {}

    def envelopes(self, handler: Scope) -> list[str]:
        """Return the envelopes that a handler is seen to open, with an empty name if it also makes do without one."""
        if handler not in self._envelopes:
            nodes: list[ast.AST] = []
            for scope in self._related_scopes(handler):
                nodes += scope.nodes
            self._envelopes[handler] = _envelopes_opened_by(nodes)
        return self._envelopes[handler]

    def branches(self, handler: Scope) -> dict[str, ToolCode]:
        """Return the code to which a handler dispatches, by the tool's name that leads to it."""
        if handler not in self._branches:
            branches: dict[str, ToolCode] = {}
            for scope in self.calls.reached(handler):
                for node in scope.nodes:
                    for name, code in self._branches_at(node, scope):
                        branches.setdefault(name, code)
            self._branches[handler] = branches
        return self._branches[handler]

    def _related_scopes(self, handler: Scope) -> list[Scope]:
        """Return a handler, what it calls or depends on, and the classes that describe its request."""
        scopes = list(self.calls.reached(handler, *self._dependencies(handler)))
        for cls in self._request_classes(handler):
            for base in self.flow.members.lineage(cls).classes:
                scopes += base.walk()
        return scopes

    def _dependencies(self, handler: Scope) -> list[Scope]:
        """Return the functions that the defaults of a handler name, as in `Depends(read_call)`."""
        dependencies = []
        for _, default in handler.given:
            for node in getattr(default, "args", ()):
                values = self.flow.values(node, handler.parent or handler)
                dependencies += [value.scope for value in values if isinstance(value, Function)]
        return dependencies

    def _request_classes(self, handler: Scope) -> list[Scope]:
        """Return the classes of a handler's parameters, those of their fields, and so on."""
        classes = []
        for parameter, _ in handler.given:
            classes += classes_in(self.flow, parameter.annotation, handler.parent or handler)
        for cls in classes:  # the list grows meanwhile
            for node, scope in self.flow.members.fields(cls).values():
                classes += [inner for inner in classes_in(self.flow, node.annotation, scope) if inner not in classes]
        return classes

    def _branches_at(self, node: ast.AST, scope: Scope) -> Iterator[tuple[str, ToolCode]]:
        match node:
            case ast.If():
                yield from self._if_branches(node, scope)
            case ast.Match(subject=subject, cases=cases) if _is_selector(subject):
                for case in cases:
                    yield from self._named_branches(case.pattern, case.body, scope)
            case ast.Subscript(value=table) | ast.Call(func=ast.Attribute(value=table, attr="get")):
                yield from self._table_branches(table, scope)

    def _if_branches(self, statement: ast.If, scope: Scope) -> Iterator[tuple[str, ToolCode]]:
        for node in ast.walk(statement.test):
            if not isinstance(node, ast.Compare) or not _is_selector(node.left):
                continue
            names = node.comparators[0]
            is_guard = isinstance(node.ops[0], ast.NotEq | ast.NotIn)
            if not is_guard:
                yield from self._named_branches(names, statement.body, scope)
            elif not self._table_branches(names, scope):
                # After `if name != "refund": raise`, the whole function answers that tool.
                yield from self._named_branches(names, [scope.node], scope)

    def _named_branches(self, test: ast.AST, body: Sequence[ast.AST], scope: Scope) -> Iterator[tuple[str, ToolCode]]:
        """Yield `body` once for each name that `test` spells out."""
        nodes: list[ast.AST] = []
        for statement in body:
            nodes += ast.walk(statement)
        code = ToolCode(scope, nodes, scope.at(test), is_whole_function=False)
        for node in ast.walk(test):
            if isinstance(node, ast.Constant | ast.Name | ast.Attribute):
                name = self.flow.literal(node, scope)
                if name:
                    yield name, code

    def _table_branches(self, node: ast.AST, scope: Scope) -> list[tuple[str, ToolCode]]:
        """Return the entries of a dict from names to functions, if the node is one."""
        branches = []
        for table in self.flow.values(node, scope):
            if not isinstance(table, Entries):
                continue
            for key, value in table.pairs:
                name = self.flow.literal(key, table.scope)
                if not name:
                    continue
                functions = self.flow.values(value, table.scope)
                if functions and isinstance(functions[0], Function):
                    branches.append((name, ToolCode.of(functions[0].scope)))
        return branches


def _is_selector(node: ast.AST) -> bool:
    return bool(_SELECTOR.fullmatch(ast.unparse(node)[:200]))


def _envelopes_opened_by(nodes: Sequence[ast.AST]) -> list[str]:
    envelopes = []
    if any(_VAPI_WORD.fullmatch(_word(node)) for node in nodes):
        envelopes.append("vapi")
    for node in nodes:
        match node:
            # body.get("args", body), "args" in body, and body.get("args") or body
            case (
                ast.Call(args=[ast.Constant(value="args"), ast.Name()])
                | ast.Compare(left=ast.Constant(value="args"))
                | ast.BoolOp(values=[ast.Call(args=[ast.Constant(value="args"), *_]), *_, ast.Name()])
            ):
                envelopes += ["retell", ""]
            case ast.Constant(value="args") | ast.AnnAssign(target=ast.Name(id="args")):
                envelopes.append("retell")
    return list(dict.fromkeys(envelopes))


def _word(node: ast.AST) -> str:
    """Return the text, the parameter's name or the name that a node has."""
    match node:
        case ast.Constant(value=str(word)) | ast.arg(arg=word) | ast.keyword(arg=str(word)):
            return word
    return last_name(node)
