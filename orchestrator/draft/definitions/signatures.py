"""The arguments that a tool takes, by its schema or by its code, and how two such lists differ."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestrator.formats.json_schema import choices_of, types_of
from orchestrator.wording import show


@dataclass(frozen=True)
class Argument:
    required: bool | None = None
    """None if it is not known."""
    types: frozenset[str] = frozenset()
    """JSON Schema's names for them. Empty if they are not known."""
    values: tuple[Any, ...] = ()
    """The only values that it may have, if it is a choice."""
    in_query: bool = False


@dataclass(frozen=True)
class Signature:
    """The arguments of a tool. With no fields given, it says that nothing is known."""

    named: Mapping[str, Argument] = field(default_factory=dict)
    others: Collection[str] | None = None
    """The further names that may be taken. None means any."""


def signature_of(schema: Mapping[str, Any]) -> Signature:
    required = schema.get("required") or ()
    named = {}
    for name, subschema in (schema.get("properties") or {}).items():
        named[name] = Argument(name in required, frozenset(types_of(subschema)), tuple(choices_of(subschema)))
    return Signature(named, others=())


def differences(schema: Mapping[str, Any], taken: Signature, source: str) -> Iterator[str]:
    """Yield each way in which a definition's schema differs from what `source`, which is a file, takes."""
    defined = signature_of(schema)
    for name, argument in defined.named.items():
        if name in taken.named:
            yield from _argument_differences(name, argument, taken.named[name], source)
        elif taken.others is not None and name not in taken.others:
            yield f"the definition has the argument {name}, and {source} does not"
    for name, argument in taken.named.items():
        if name not in defined.named:
            verb = "requires" if argument.required else "takes"
            yield f"{source} {verb} the argument {name}, which the definition lacks"


def _argument_differences(name: str, defined: Argument, taken: Argument, source: str) -> Iterator[str]:
    if defined.required and taken.required is False:
        yield f"{name} is required in the definition, and optional in {source}"
    if taken.required and not defined.required:
        yield f"{name} is optional in the definition, and required in {source}"

    accepted_types = set(taken.types)
    if "number" in accepted_types:
        accepted_types.add("integer")
    if accepted_types and not defined.types <= accepted_types:
        defined_types = " or ".join(sorted(defined.types))
        taken_types = " or ".join(sorted(taken.types))
        yield f"{name} is of type {defined_types} in the definition, and {taken_types} in {source}"

    if taken.values and sorted(map(show, defined.values)) != sorted(map(show, taken.values)):
        defined_values = f"one of {show(defined.values)}" if defined.values else "any value"
        yield f"{name} may be {defined_values} in the definition, and one of {show(taken.values)} in {source}"
