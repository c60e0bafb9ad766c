"""The keys with which the contract reaches an agent that is a framework's object, a factory of one, or a function.

`ask` means what it does in `injection`: without it, the result is None unless the source settles every argument.
"""

import ast
from collections.abc import Sequence

from ..findings import Keys
from ..flow.scopes import Scope, argument, last_name
from ..flow.values import Class, Instance, LibraryObject
from ..injection import inject_made_by, inject_self
from ..tools.entries import context_parameters
from ..vocabulary import Vocabulary
from ..wiring import Wiring
from .inputs import inject_for_agent

_USUAL_METHODS = {
    *("chat", "run", "invoke", "achat", "arun", "ainvoke", "ask", "respond"),
    *("process_message", "handle_message", "__call__"),
}
"""The methods that orch tries by itself on an object that a factory gives."""


class AgentKeys:
    """Works out the keys of each sort of agent."""

    def __init__(self, wiring: Wiring, vocabulary: Vocabulary, tool_bodies: Sequence[Scope]) -> None:
        self._wiring = wiring
        self._flow = wiring.flow
        self._vocabulary = vocabulary
        self._tool_bodies = tool_bodies

    def of_object(self, module_scope: Scope, name: str, agent: LibraryObject) -> Keys:
        return {"entry": self._wiring.entry(module_scope, name), "inject": self._inject_context(agent)}

    def of_factory(self, function: Scope, agent: LibraryObject, ask: bool) -> Keys | None:
        arguments = inject_for_agent(self._wiring, function, ask)
        for_self = inject_self(self._wiring, function, ask=ask)
        if arguments is None or for_self is None:
            return None
        context = self._inject_context(agent) if ask else {}
        return {"from": self._wiring.entry(function), "inject": {**context, **for_self, **arguments}}

    def of_function(self, function: Scope, message: str, ask: bool) -> Keys | None:
        wiring = self._wiring
        arguments = inject_for_agent(wiring, function, ask, message)
        keys: Keys = {"entry": wiring.entry(function)}
        for_self: Keys | None = {}
        if function.in_class:
            cls = function.outer
            instance = self._global_instance(cls)
            if instance:
                keys = {"entry": f"{instance}.{function.name}"}
            elif _USUAL_METHODS.intersection(self._flow.members.methods(cls)) == {function.name}:
                keys = {"from": wiring.entry(cls)}
                for_self = inject_for_agent(wiring, cls, ask)
            else:
                keys["message"] = message
                for_self = inject_self(wiring, function, ask=ask)
        if message != function.given[0].name:
            keys["message"] = message
        if arguments is None or for_self is None:
            return None
        return {**keys, "inject": {**for_self, **arguments}}

    def _global_instance(self, cls: Scope) -> str | None:
        for call, caller in self._flow.callers(cls):
            entry = self._wiring.global_holding(Instance(cls, call, caller))
            if entry:
                return entry
        return None

    def _inject_context(self, agent: LibraryObject) -> Keys:
        """Return what a run has to be given so that the framework can pass it on to the tools."""
        if self._wiring.session:
            return {"state": self._wiring.session}
        context = self._context_of_tools(agent) or self._context_of_agent(agent)
        if context is None:
            return {}
        argument_name, cls = context
        return inject_made_by(self._wiring, argument_name, cls) or {}

    def _context_of_tools(self, agent: LibraryObject) -> tuple[str, Scope] | None:
        """Return the argument of a run, and the class that a tool expects in it."""
        declared = argument(agent.call, None, "deps_type")
        for body in self._tool_bodies:
            for parameter in context_parameters(self._flow, self._vocabulary, body):
                argument_name = self._vocabulary.context_argument(parameter.wrapper)
                if argument_name and (declared is None or last_name(declared) == parameter.cls.name):
                    return argument_name, parameter.cls
        return None

    def _context_of_agent(self, agent: LibraryObject) -> tuple[str, Scope] | None:
        """Where no tool takes a context, instructions and guardrails may: `Agent[Customer](…)`, or `deps_type`."""
        argument_name = self._vocabulary.context_argument(agent.dotted)
        if not argument_name:
            return None
        declared = argument(agent.call, None, "deps_type")
        if declared is None and isinstance(agent.call.func, ast.Subscript):
            declared = agent.call.func.slice
        if isinstance(declared, ast.Tuple) and declared.elts:
            declared = declared.elts[0]
        for value in self._flow.values(declared, agent.scope):
            if isinstance(value, Class):
                return argument_name, value.scope
        return None
