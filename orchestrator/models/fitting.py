"""Fits a solution's step to the tools that an agent offers its model, and checks a prompt as a provider would."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from orchestrator.contract.cases import CellInteger, CellReal
from orchestrator.formats.json_schema import is_nullable, properties_of, types_of
from orchestrator.plugin.models import ModelPrompt
from orchestrator.values import jsonable, parsed

from .exchange import Unanswerable


def offered_name(name: str, prompt: ModelPrompt) -> str | None:
    """Return the name under which a prompt offers a tool, or None if no single tool fits.

    Frameworks change the case and punctuation of a name, and put a server's name before it.
    """
    if name in prompt.tools:
        return name
    in_a_namespace = [offered for offered in prompt.tools if offered.partition(".")[2] == name]
    if len(in_a_namespace) == 1:
        return in_a_namespace[0]
    respelt = [offered for offered in prompt.tools if _letters_of(offered) == _letters_of(name)]
    if len(respelt) == 1:
        return respelt[0]
    prefixed = [offered for offered in prompt.tools if re.fullmatch(rf".+[_.-]{re.escape(name)}", offered)]
    if len(prefixed) == 1:
        return prefixed[0]
    return None


def _letters_of(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def fit_arguments(tool: str, args: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return a step's arguments as a model would send them for this schema.

    A model sends no argument that it is not shown, and it does send the defaults that a strict schema requires.
    """
    properties = properties_of(schema)
    required = schema.get("required") or ()
    takes_others = not properties or schema.get("additionalProperties")
    sent = {name: value for name, value in args.items() if name in properties or takes_others}

    for name, declared in properties.items():
        if name in sent:
            # A cell of a table of cases that looks like a number may be meant as text.
            if isinstance(sent[name], CellInteger | CellReal) and types_of(declared) == {"string"}:
                sent[name] = str(sent[name])
        elif name in required:
            if isinstance(declared, dict) and "default" in declared:
                sent[name] = declared["default"]
            elif is_nullable(declared):
                sent[name] = None

    left_out = [name for name in args if name not in sent]
    missing = [name for name in required if name not in sent]
    if left_out and missing:
        raise Unanswerable(
            f"the agent tells its model that {tool} takes {', '.join(missing)}, and the step has "
            f"{', '.join(left_out)}. Mend the one that is wrong."
        )
    return sent


def output_tool(value: Any, prompt: ModelPrompt, contract_tools: Collection[str]) -> str | None:
    """Return the one tool, other than the contract's, through which a framework would take this structured answer."""
    if not isinstance(value, dict):
        return None
    real_tools = {offered_name(name, prompt) for name in contract_tools}
    fitting = []
    for name, schema in prompt.tools.items():
        required = set(schema.get("required") or ())
        if name not in real_tools and required <= value.keys() <= properties_of(schema).keys():
            fitting.append(name)
    if len(fitting) == 1:
        return fitting[0]
    return None


def results_in(prompt: ModelPrompt) -> dict[str, str]:
    """Return the text of each tool result in a prompt, by the id of its call."""
    return {message.call_id: message.text for message in prompt.messages if message.call_id is not None}


def history_error(prompt: ModelPrompt) -> str:
    """Return the reason why a provider would refuse the prompt's history, or an empty string."""
    call_ids = []
    for message in prompt.messages:
        call_ids += [call.id for call in message.calls]
    results = results_in(prompt)
    for call_id in call_ids:
        if call_id not in results:
            return f"the tool call {call_id} must be followed by its result"
    for call_id in results:
        if call_id not in call_ids and not prompt.continues:
            return f"the result for {call_id} must follow the model's message with that tool call"
    return ""


def is_withheld(result: Any, passed_on: str) -> bool:
    """Return True if the text that an agent passed on to its model has nothing of a tool's result.

    An agent may reword a result, so any one value from it is enough. A result with a single value may even be
    reworded beyond recognition, so it counts as withheld only if the text is empty.
    """
    data = parsed(result) if isinstance(result, str) else jsonable(result)
    values = list(_leaf_values(data))
    if not values:
        return False
    if len(values) == 1:
        return passed_on.strip() in ("", "None", "null")
    for value in values:
        spellings = (value, json.dumps(value)[1:-1], value.removesuffix(".0"))
        if any(spelling.lower() in passed_on.lower() for spelling in spellings):
            return False
    return True


def _leaf_values(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            yield from _leaf_values(item)
    elif data is not None and data != "":
        yield str(data)
