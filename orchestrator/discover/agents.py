"""Finds what takes the user's message: a function, a method, a framework's object, a factory of one, or a route."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache, partial
from typing import Any, TypeGuard

from .building import Calls
from .entrypoints import carried, instance_for
from .flow.scopes import Scope, argument, last_name
from .flow.source import Where
from .flow.values import Class, Instance, Library, Made, Value
from .found import FoundTool
from .messages import message_of, route_keys, supplied
from .services import Services
from .vocabulary import Vocabulary
from .wiring import Wiring

_RUNS = re.compile(r"a?(invoke|run|stream|kickoff|chat|iter)(_\w+)?|create|send_message|generate_content")
_LEADS = re.compile(r"(?i)root|main|triage|orchestrat|supervisor|coordinator|manager|crew")
_PAGES = ("streamlit", "chainlit", "gradio")  # importing such a script draws its page
_USUAL_METHODS = {"chat", "run", "invoke", "achat", "arun", "ainvoke", "ask", "respond"}
_USUAL_METHODS |= {"process_message", "handle_message", "__call__"}
_MOST_AGENTS = 3
Keys = dict[str, Any] | None


class _Rank(IntEnum):
    """The likeliest first."""

    FUNCTION = auto()
    LEADING_OBJECT = auto()
    ROUTE = auto()
    OBJECT = auto()
    FACTORY = auto()
    UNSETTLED_FACTORY = auto()
    UNSETTLED_FUNCTION = auto()
    GUARDED_ROUTE = auto()
    GUESS = auto()
    HELPER = auto()


@dataclass(frozen=True)
class _Candidate:
    rank: _Rank
    name: str
    where: Where
    keys: Callable[[], Keys]
    """Called only for those that are chosen, as it may ask questions."""
    function: Scope | None = None


class _Finder:
    def __init__(self, wiring: Wiring, words: Vocabulary, tools: Sequence[FoundTool], givers: Sequence[Scope]) -> None:
        self._wiring, self._flow, self._words, self._givers = wiring, wiring.flow, words, set(givers)
        self.calls = Calls(wiring.flow)
        self._bodies = [tool.body for tool in tools if tool.body and not tool.server]
        self._in_tools = set(self.calls.reached(*self._bodies))
        self._runs_here = cache(self._runs_an_agent)

    def _is_agent(self, value: Value) -> TypeGuard[Made]:
        return isinstance(value, Made) and self._words.means("agents", value.dotted)

    def _runs_an_agent(self, scope: Scope) -> bool:
        for call in (call for call in scope.calls if _RUNS.fullmatch(last_name(call))):
            owners = (
                one.dotted.rpartition(".")[0] for one in self._flow.values(call.func, scope) if isinstance(one, Library)
            )
            if any(
                self._words.means("agents", one) or re.search(r"Runner$|bind_tools$|History$", one) for one in owners
            ):
                return True
        return scope in self._givers and any(_RUNS.fullmatch(last_name(call)) for call in scope.calls)

    def runs(self, function: Scope) -> bool:
        """Whether it leads to a model that has the tools."""
        return any(
            self._runs_here(one) or (one in self._givers and not any(map(self._is_agent, self._flow.returns(one))))
            for one in self.calls.reached(function)
        )

    def _seems_to_run(self, function: Scope) -> bool:
        """By its name; or it asks something like a model and then calls the tools itself, as from an answer in JSON."""
        if re.fullmatch(r"(run|chat|respond|reply|ask|handle)(_agent|_message)?", function.name):
            return True
        reached = self.calls.reached(function)
        own = (call for scope in reached if scope not in self._in_tools for call in scope.calls)
        return len(set(reached) & set(self._bodies)) > 1 and any(_RUNS.fullmatch(last_name(call)) for call in own)

    def _with_context(self, keys: dict[str, Any], agent: Made) -> Keys:
        """The framework passes on to the tools what a run is given."""
        if self._wiring.session:
            return {**keys, "inject": {"state": self._wiring.session, **keys.get("inject", {})}}
        for _, wrapper, cls in (one for body in self._bodies for one in carried(self._wiring, self._words, body)):
            declared = [one.value for one in agent.call.keywords if one.arg == "deps_type"]
            if (name := self._words.context_argument(wrapper)) and all(last_name(one) == cls.name for one in declared):
                return {**keys, "inject": {**(self._wiring.made_from(name, cls, True) or {}), **keys.get("inject", {})}}
        # No tool takes it, but instructions and guardrails may: `Agent[Customer](…)`, or `deps_type=Customer`.
        named = argument(agent.call, None, "deps_type") or getattr(agent.call.func, "slice", None)
        first = named.elts[0] if isinstance(named, ast.Tuple) and named.elts else named
        for one in self._flow.values(first, agent.scope):
            if isinstance(one, Class) and (name := self._words.context_argument(agent.dotted)):
                made = self._wiring.made_from(name, one.scope, True) or {}
                return {**keys, "inject": {**made, **keys.get("inject", {})}}
        return keys

    def _factory(self, function: Scope, agent: Made, ask: bool) -> Keys:
        given, own = supplied(self._wiring, function, ask), instance_for(self._wiring, function, ask)
        if given is None or own is None:
            return None
        keys = {"from": self._wiring.entry(function), "inject": {**own, **given}}
        return self._with_context(keys, agent) if ask else keys

    def _function(self, function: Scope, message: str, ask: bool) -> Keys:
        wiring, cls = self._wiring, function.parent
        given = supplied(wiring, function, ask, message)
        keys: dict[str, Any] = {"entry": wiring.entry(function)}
        own: Keys = {}
        if function.in_class and cls:
            held = (wiring.global_holding(Instance(cls, call, scope)) for call, scope in self._flow.callers(cls))
            if holder := next(filter(None, held), None):
                keys = {"entry": f"{holder}.{function.name}"}
            elif _USUAL_METHODS.intersection(self._flow.members.methods(cls)) == {function.name}:
                keys, own = {"from": wiring.entry(cls)}, supplied(wiring, cls, ask)
            else:
                own = instance_for(wiring, function, ask)
                keys["message"] = message
        if message != function.given[0][0].arg:
            keys["message"] = message
        return None if given is None or own is None else {**keys, "inject": {**own, **given}}

    def functions(self, top: Scope, handlers: set[Scope]) -> Iterator[_Candidate]:
        for scope in top.walk():
            if not isinstance(scope.node, ast.FunctionDef | ast.AsyncFunctionDef) or scope.name.startswith("_"):
                continue
            if scope in self._in_tools or scope in handlers or not self._wiring.entry(scope):
                continue
            name, where = scope.parent.name if scope.in_class and scope.parent else scope.name, scope.at(scope.node)
            if agent := next(filter(self._is_agent, self._flow.returns(scope)), None):
                rank = _Rank.FACTORY if self._factory(scope, agent, False) else _Rank.UNSETTLED_FACTORY
                if not (scope.decorated("property") or message_of(scope)):
                    yield _Candidate(rank, scope.name, where, partial(self._factory, scope, agent, True), scope)
            elif (message := message_of(scope)) and not any(
                "." in ast.unparse(one) for one in scope.node.decorator_list
            ):
                keys, settled = partial(self._function, scope, message, True), self._function(scope, message, False)
                if self.runs(scope):
                    yield _Candidate(_Rank.FUNCTION if settled else _Rank.UNSETTLED_FUNCTION, name, where, keys, scope)
                elif settled and self._seems_to_run(scope):
                    yield _Candidate(_Rank.GUESS, name, where, keys, scope)

    def objects(self, tops: Sequence[Scope]) -> Iterator[_Candidate]:
        named = {
            value: (top, name, bindings[0].node)
            for top in tops
            for name, bindings in sorted(top.bindings.items(), key=lambda one: bool(_LEADS.search(one[0])))
            if name.isidentifier() and name[0] != "_" and bindings[0].how in ("is", "part")
            for value in self._flow.bound(bindings)[:1]
            if self._is_agent(value)
        }
        helpers = {
            value
            for agent in named
            for part in agent.call.keywords
            for node in ast.walk(part)
            if isinstance(node, ast.Name)
            for value in self._flow.values(node, agent.scope)
        }
        for agent, (top, name, node) in named.items():
            rank = _Rank.HELPER if agent in helpers else _Rank.OBJECT
            rank = (
                _Rank.LEADING_OBJECT if _LEADS.search(name) and not (agent in helpers and "manager" in name) else rank
            )
            keys = partial(self._with_context, {"entry": self._wiring.entry(top, name)}, agent)
            yield _Candidate(rank, name, top.at(node), keys)


def _candidates(finder: _Finder, wiring: Wiring, services: Services, homes: Sequence[Scope]) -> Iterator[_Candidate]:
    flow, source = wiring.flow, wiring.flow.source
    users = sorted(source.importing([one.module for one in homes]), key=lambda one: one.path)
    pages = [one for one in users if any(str(name).startswith(_PAGES) for name, _ in source.imports(one))]
    unusable = {*pages, *(one for one in users if wiring.prompts(flow.tops[one]))} - {one.module for one in homes}
    tops = [flow.tops[one] for one in users if one.path.is_relative_to(wiring.root) and one not in unusable]
    yield from finder.objects(tops)
    for top in tops:
        yield from finder.functions(top, {route.handler for route in services.routes})
    for route in services.routes:
        is_near = route.method == "POST" and route.handler.module in users
        if is_near and (keys := route_keys(wiring, services, route)) and finder.runs(route.handler):
            rank = _Rank.GUARDED_ROUTE if route.guarded else _Rank.ROUTE
            yield _Candidate(rank, route.handler.name, route.where, keys)


def write_agents(
    wiring: Wiring, words: Vocabulary, services: Services, tools: Sequence[FoundTool], givers: Sequence[Scope]
) -> None:
    finder, draft = _Finder(wiring, words, tools, givers), wiring.draft
    found = list(_candidates(finder, wiring, services, [*givers, *(tool.body for tool in tools if tool.body)]))
    top = min((one.rank for one in found), default=None)
    best = [one for one in found if one.rank == top]
    inner = {scope for one in best if one.function for scope in finder.calls.reached(one.function)[1:]}
    best = [one for one in best if one.function not in inner] or best
    best.sort(key=lambda one: (not _LEADS.search(f"{one.name} {one.where.file}"), "stream" in one.name, one.where))
    names = list(dict.fromkeys(one.name for one in best))
    for name in names[:_MOST_AGENTS]:
        one = next(one for one in best if one.name == name)
        if keys := {key: value for key, value in (one.keys() or {}).items() if value}:
            draft.put(("agents", name), keys["entry"] if list(keys) == ["entry"] else keys, one.where)
    if not draft.get("agents"):
        question = "Which function takes the user's message and returns the reply? Only `orch run` needs one."
        draft.ask(question, "agents: {current: MODULE:FUNCTION}")
    elif len(names) > 1:
        draft.ask(f"Which of {', '.join(names[:12])} is the agent? The first is the default.")
    elif top == _Rank.GUESS:
        question = f"{names[0]} was taken for the agent, though it is not seen to give a model the tools. Is it?"
        draft.ask(question, where=best[0].where)
    if top in (_Rank.FACTORY, _Rank.UNSETTLED_FACTORY):
        passed = (one.function for one in found if one.rank == _Rank.UNSETTLED_FUNCTION and one.function)
        if function := min(passed, key=lambda one: "stream" in one.name, default=None):
            draft.ask(
                f"{function.name} also takes the message, but needs more arguments. Is it what sets up the model? "
                "Then it is the agent.",
                f'agents: {{{function.name}: {{entry: "{wiring.entry(function)}", message: {message_of(function)}, '
                "args: {NAME: VALUE}}}",
                function.at(function.node),
            )
