"""Fits a solution's step to what an agent offers its model, and holds a request to what a provider demands of it."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from orchestrator.contract.cases import CellInteger, CellReal
from orchestrator.values import jsonable, parsed

from .exchange import Unanswerable
from .protocols import Prompt
from .protocols.base import mapping


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def offered_as(name: str, prompt: Prompt) -> str | None:
    """Frameworks change a name's case and punctuation, and put a server's name before it."""
    alike = [one for one in prompt.tools if _plain(one) == _plain(name)]
    prefixed = [one for one in prompt.tools if re.fullmatch(rf".+[_.-]{re.escape(name)}", one)]
    return name if name in prompt.tools else next((found[0] for found in (alike, prefixed) if len(found) == 1), None)


def as_declared(tool: str, args: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """A model sends no argument that it is not shown, and the defaults of those that a strict schema requires."""
    known, required = mapping(schema.get("properties")), schema.get("required") or ()
    closed = known and not schema.get("additionalProperties")
    sent = {name: value for name, value in args.items() if name in known or not closed}
    for name in known:
        field = mapping(known[name])
        if name not in sent and name in required:
            nullable = "null" in json.dumps([field.get(key, "") for key in ("type", "anyOf")])
            sent |= {name: field.get("default")} if nullable or "default" in field else {}
        elif isinstance(sent.get(name), CellInteger | CellReal) and field.get("type") == "string":
            sent[name] = str(sent[name])
    unshown, lacking = [name for name in args if name not in sent], [name for name in required if name not in sent]
    if unshown and lacking:
        raise Unanswerable(
            f"the agent tells its model that {tool} takes {', '.join(lacking)}, and the step has {', '.join(unshown)}. "
            "Mend the one that is wrong."
        )
    return sent


def output_tool(value: Any, prompt: Prompt, declared: Collection[str]) -> str | None:
    """The one tool, other than the contract's, through which a framework would take this as a structured answer."""
    real = {offered_as(name, prompt) for name in declared}
    fitting = [
        name
        for name, schema in prompt.tools.items()
        if name not in real and isinstance(value, dict)
        if set(schema.get("required") or ()) <= value.keys() <= mapping(schema.get("properties")).keys()
    ]
    return fitting[0] if len(fitting) == 1 else None


def unpaired(prompt: Prompt) -> str:
    """Why a provider would refuse this history, if it would."""
    if call := next((one for one in prompt.asked if one not in prompt.results), None):
        return f"the tool call {call} must be followed by its result"
    stray = [one for one in prompt.results if one not in prompt.asked and not prompt.continues]
    return f"the result for {stray[0]} must follow the model's message with that tool call" if stray else ""


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for one in value.values() if isinstance(value, dict) else value:
            yield from _leaves(one)
    elif value is not None and value != "":
        yield str(value)


def is_withheld(result: Any, told: str) -> bool:
    """An agent may reword a result, so only one that passes on nothing of it is found out."""
    leaves = list(_leaves(parsed(result) if isinstance(result, str) else jsonable(result)))
    if len(leaves) < 2:
        return bool(leaves) and told.strip() in ("", "None", "null")
    forms = (form for leaf in leaves for form in (leaf, json.dumps(leaf)[1:-1], leaf.removesuffix(".0")))
    return not any(form.lower() in told.lower() for form in forms)
