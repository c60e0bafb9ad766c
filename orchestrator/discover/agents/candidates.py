"""Finds what takes the user's message: a function, a method, a framework's object, a factory of one, or a route."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache, partial

from ..findings import FoundTool, Keys
from ..flow.scopes import Bound, Scope, last_name
from ..flow.source import Module, Where
from ..flow.values import Library, LibraryObject, Value
from ..vocabulary import Vocabulary
from ..wiring import Wiring
from ..worlds.services import Services
from .inputs import chat_route, message_parameter, route_keys
from .keys import AgentKeys

LEADING_NAME = re.compile(r"(?i)root|main|triage|orchestrat|supervisor|coordinator|manager|crew")
"""Words in the name of the agent that leads the others."""

_RUN_METHOD = re.compile(r"a?(invoke|run|stream|kickoff|chat|iter)(_\w+)?|create|send_message|generate_content")
_RUNNER = re.compile(r"Runner$|bind_tools$|History$")
_AGENT_FUNCTION = re.compile(r"(run|chat|respond|reply|ask|handle)(_agent|_message)?")
_PAGE_LIBRARIES = ("streamlit", "chainlit", "gradio")  # Importing a script that uses one draws its page.


class Rank(IntEnum):
    """How likely a candidate is to be the agent, likeliest first. An unsettled one has arguments that are not known."""

    FUNCTION = auto()
    LEADING_OBJECT = auto()
    ROUTE = auto()
    OBJECT = auto()
    FACTORY = auto()
    UNSETTLED_FACTORY = auto()
    UNSETTLED_FUNCTION = auto()
    GUARDED_ROUTE = auto()
    GUESS = auto()
    SUBAGENT = auto()


@dataclass(frozen=True)
class Candidate:
    """Something that may be the agent."""

    rank: Rank
    name: str
    where: Where
    keys: Callable[[], Keys | None]
    """It is called only for the candidates that are chosen, because it may add questions to the draft."""
    function: Scope | None = None


class CandidateFinder:
    """Finds the candidates among the modules that import the tools."""

    def __init__(
        self,
        wiring: Wiring,
        vocabulary: Vocabulary,
        services: Services,
        tools: Sequence[FoundTool],
        handover_scopes: Sequence[Scope],
    ) -> None:
        self._wiring = wiring
        self._flow = wiring.flow
        self._vocabulary = vocabulary
        self._services = services
        self._handover_scopes = set(handover_scopes)
        self._tool_modules = {scope.module for scope in handover_scopes}
        self._tool_modules |= {tool.body.module for tool in tools if tool.body}
        self._tool_bodies = [tool.body for tool in tools if tool.body and not tool.server]
        self._within_tools = set(wiring.calls.reached(*self._tool_bodies))
        self._route_handlers = {route.handler for route in services.routes}
        self._keys = AgentKeys(wiring, vocabulary, self._tool_bodies)
        self._runs_model_itself = cache(self._calls_model)

    def candidates(self) -> list[Candidate]:
        importers = sorted(self._flow.source.importing(self._tool_modules), key=lambda module: module.path)
        modules = [module for module in importers if self._can_be_imported(module)]
        found = list(self._objects(modules))
        for scope in self._flow.scopes_in(modules):
            candidate = self._function_candidate(scope)
            if candidate:
                found.append(candidate)
        found += self._routes(importers)
        return found

    def _can_be_imported(self, module: Module) -> bool:
        if not module.path.is_relative_to(self._wiring.root):
            return False
        if module in self._tool_modules:
            return True
        for imported, _ in self._flow.source.imports(module):
            if isinstance(imported, str) and imported.startswith(_PAGE_LIBRARIES):
                return False
        return not self._wiring.prompts_on_import(self._flow.module_scopes[module])

    def _first_agent(self, values: Iterable[Value]) -> LibraryObject | None:
        for value in values:
            if isinstance(value, LibraryObject) and self._vocabulary.means("agents", value.dotted):
                return value
        return None

    def _objects(self, modules: Sequence[Module]) -> Iterator[Candidate]:
        agents = self._global_agents(modules)
        subagents = self._passed_to(agents)
        for agent, (scope, name) in agents.items():
            is_subagent = agent in subagents
            if LEADING_NAME.search(name) and not (is_subagent and "manager" in name):
                rank = Rank.LEADING_OBJECT
            elif is_subagent:
                rank = Rank.SUBAGENT
            else:
                rank = Rank.OBJECT
            where = scope.at(scope.bindings[name][0].node)
            yield Candidate(rank, name, where, partial(self._keys.of_object, scope, name, agent))

    def _global_agents(self, modules: Sequence[Module]) -> dict[LibraryObject, tuple[Scope, str]]:
        """Return the agents at the top of these modules, each with its name. Of two names, a leading one wins."""
        agents = {}
        for module in modules:
            scope = self._flow.module_scopes[module]
            for name in sorted(scope.bindings, key=lambda name: bool(LEADING_NAME.search(name))):
                bindings = scope.bindings[name]
                is_public = name.isidentifier() and not name.startswith("_")
                if is_public and bindings[0].how in (Bound.ASSIGNED, Bound.UNPACKED):
                    agent = self._first_agent(self._flow.bound(bindings)[:1])
                    if agent:
                        agents[agent] = (scope, name)
        return agents

    def _passed_to(self, agents: Iterable[LibraryObject]) -> set[Value]:
        """Return all that the keyword arguments of these agents name, which includes their handoffs."""
        passed: set[Value] = set()
        for agent in agents:
            for keyword in agent.call.keywords:
                for node in ast.walk(keyword):
                    if isinstance(node, ast.Name):
                        passed.update(self._flow.values(node, agent.scope))
        return passed

    def _function_candidate(self, scope: Scope) -> Candidate | None:
        if not isinstance(scope.node, ast.FunctionDef | ast.AsyncFunctionDef) or scope.name.startswith("_"):
            return None
        if scope in self._within_tools or scope in self._route_handlers or not self._wiring.entry(scope):
            return None
        message = message_parameter(scope)
        agent = self._first_agent(self._flow.returns(scope))
        if agent:
            if message or scope.decorated("property"):
                return None
            return self._factory_candidate(scope, agent)
        is_registered = any("." in ast.unparse(decorator) for decorator in scope.decorators)
        if message is None or is_registered:
            return None
        return self._message_function_candidate(scope, message)

    def _factory_candidate(self, function: Scope, agent: LibraryObject) -> Candidate:
        is_settled = self._keys.of_factory(function, agent, ask=False) is not None
        rank = Rank.FACTORY if is_settled else Rank.UNSETTLED_FACTORY
        keys = partial(self._keys.of_factory, function, agent, ask=True)
        return Candidate(rank, function.name, function.where, keys, function)

    def _message_function_candidate(self, function: Scope, message: str) -> Candidate | None:
        is_settled = self._keys.of_function(function, message, ask=False) is not None
        if self._leads_to_model(function):
            rank = Rank.FUNCTION if is_settled else Rank.UNSETTLED_FUNCTION
        elif is_settled and self._seems_to_be_agent(function):
            rank = Rank.GUESS
        else:
            return None
        name = function.outer.name if function.in_class else function.name
        keys = partial(self._keys.of_function, function, message, ask=True)
        return Candidate(rank, name, function.where, keys, function)

    def _routes(self, importers: Sequence[Module]) -> Iterator[Candidate]:
        for route in self._services.routes:
            if route.method != "POST" or route.handler.module not in importers:
                continue
            chat = chat_route(self._flow, route)
            if chat and self._leads_to_model(route.handler):
                rank = Rank.GUARDED_ROUTE if route.guarded else Rank.ROUTE
                keys = partial(route_keys, self._wiring, self._services, chat)
                yield Candidate(rank, route.handler.name, route.where, keys)

    def _leads_to_model(self, function: Scope) -> bool:
        """Say whether a function, or one that it calls, runs a model that has the tools."""
        for scope in self._wiring.calls.reached(function):
            if self._runs_model_itself(scope):
                return True
            # A function that hands the tools over, and is no factory, must be using them.
            if scope in self._handover_scopes and not self._first_agent(self._flow.returns(scope)):
                return True
        return False

    def _calls_model(self, scope: Scope) -> bool:
        runs = _run_calls(scope)
        for call in runs:
            for method in self._flow.values(call.func, scope):
                if isinstance(method, Library):
                    owner = method.dotted.rpartition(".")[0]
                    if self._vocabulary.means("agents", owner) or _RUNNER.search(owner):
                        return True
        return bool(runs) and scope in self._handover_scopes

    def _seems_to_be_agent(self, function: Scope) -> bool:
        """Go by its name, or by its asking something like a model and then calling the tools itself."""
        if _AGENT_FUNCTION.fullmatch(function.name):
            return True
        reached = self._wiring.calls.reached(function)
        if len(set(reached) & set(self._tool_bodies)) < 2:
            return False
        return any(_run_calls(scope) for scope in reached if scope not in self._within_tools)


def _run_calls(scope: Scope) -> list[ast.Call]:
    return [call for call in scope.calls if _RUN_METHOD.fullmatch(last_name(call))]
