"""`orch draft contract --from`: a contract from a pasted or exported definition of tools, with no model.

An export knows the tools' names and schemas, and the repo knows their code. A contract needs both, and the two often
disagree. Neither is taken to be right: each disagreement becomes a conflict and an open question for the user.

An export also holds live keys and addresses. So its secrets are stripped before anything else reads it, no error quotes
its text, no code in it is run, and no address in it is ever contacted.

The steps, in order:

1. `parsing` turns the text into data, and `stripping` takes out the secrets.
2. `exports` finds the tools in the data, and `schemas` keeps what describes their arguments.
3. `matching` finds the route or the function that answers each tool, during an ordinary run of discovery.
4. `merging` adds to the contract what it lacks, and never changes what the user wrote.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.contract.document import parse_yaml
from orchestrator.contract.load import contract_path, load_contract
from orchestrator.discover import discover
from orchestrator.discover.findings import Question
from orchestrator.discover.writing import render
from orchestrator.errors import InputError
from orchestrator.project.dependency_dates import date_dependencies
from orchestrator.project.pinned_python import fit_python
from orchestrator.registry import installed
from orchestrator.wording import count

from ..changes import FileChange, current_text
from ..editing import Append, edited
from ..results import Conflict, Drafted
from ..secrets import scrubbed
from .exports import DefinedTool, Definition
from .match import loose_name
from .matching import Matcher
from .merging import Merger, tools_in
from .parsing import STDIN, parse_documents, read_source
from .signatures import signature_of
from .stripping import SecretStripper

_MAX_TOOLS = 500
_MAX_PLACES = 20


def from_definitions(repo: Path, sources: Sequence[str]) -> Drafted:
    """Propose a contract, or additions to it, from the given files. `-` stands for standard input."""
    path = contract_path(repo)
    registry = installed()
    definition, notes = _read(sources)
    tools, conflicts = _distinct(definition.tools())

    before = current_text(path)
    text = before or ""
    written = parse_yaml(path, text)
    if written is not None:
        load_contract(repo, registry, None, text)  # raises for a mistake of the user's own
    matcher = Matcher(tools, tools_in(written or {}))
    discovered = discover(repo.resolve(), registry, matcher)
    if written is None:
        date_dependencies(repo, discovered)
        fit_python(repo, discovered)
        if text:  # it has only comments
            text += "\n"
        text += render(discovered)

    contract = parse_yaml(path, text)
    merger = Merger(contract, discovered, matcher.matches)
    merger.merge(tools, matcher.saw_code)
    conflicts += [*matcher.conflicts, *merger.conflicts, *_not_defined(tools, matcher, contract)]
    conflicts = [Conflict(conflict.tool, scrubbed(conflict.detail)) for conflict in dict.fromkeys(conflicts)]

    questions = [*definition.questions(), *merger.questions]
    questions += [Question(f"{conflict.tool}: {conflict.detail}. Which is right?") for conflict in conflicts]
    old_questions = [dict(question) for question in contract.get("open_questions") or ()]
    new_questions = _not_yet_asked(questions, old_questions)
    patch = dict(merger.patch)
    if new_questions:
        patch["open_questions"] = Append(new_questions)
    after = edited(text, patch)
    load_contract(repo, registry, None, after)

    summary = f"The definition has {count(len(tools), 'tool')}; the repo's code was found for {len(matcher.matches)}."
    drafted = Drafted(notes=[summary, *notes], open_questions=[*old_questions, *new_questions], conflicts=conflicts)
    if after != before:
        drafted.changes = [FileChange(path, before, after)]
    return drafted


def _read(sources: Sequence[str]) -> tuple[Definition, list[str]]:
    """Return the definition that the sources make up together, and notes on what was left out of it."""
    stripper = SecretStripper()
    documents = []
    for source in dict.fromkeys(sources):
        name = STDIN if source == "-" else source
        parts = parse_documents(name, read_source(source))
        document = parts[0] if len(parts) == 1 else parts
        documents.append((name, stripper.hide_secret_fields(name, document)))

    definition = Definition()
    for name, document in documents:
        file_name = Path(name).name
        is_recognised = definition.read(file_name, stripper.clean_text(file_name, document))
        if not is_recognised:
            cause = "no tool or assistant was found in it" if document else "it is empty"
            raise InputError(
                f"{name}: {cause}. Give OpenAI, Anthropic or MCP tool schemas, or the JSON export of a Vapi assistant "
                "or a Retell agent."
            )

    built_in = ", ".join(dict.fromkeys(definition.built_in))
    if not definition.tools() and not definition.questions():
        problem = "no tool of your own is defined"
        if definition.built_in:
            problem += f", only built-in ones ({built_in})"
        names = ", ".join(name for name, _ in documents)
        raise InputError(f"{names}: {problem}. Export the tools too, as another --from.")

    notes = []
    if stripper.places:
        notes.append(_stripped_note(stripper.places))
    if definition.built_in:
        notes.append(f"Left out, as the platform runs them: {built_in}.")
    return definition, notes


def _stripped_note(places: list[str]) -> str:
    lines = [f"Stripped {count(len(places), 'secret')}:", *places[:_MAX_PLACES]]
    if len(places) > _MAX_PLACES:
        lines.append("…")
    return "\n  ".join(lines)


def _distinct(tools: Sequence[DefinedTool]) -> tuple[list[DefinedTool], list[Conflict]]:
    """Return the first tool of each name, as an agent's states and a squad's members often repeat a tool."""
    by_name: dict[str, DefinedTool] = {}
    conflicts = []
    for tool in tools:
        first = by_name.setdefault(tool.name, tool)
        has_same_route = (first.method, first.path) == (tool.method, tool.path)
        if not has_same_route or signature_of(first.schema) != signature_of(tool.schema):
            conflicts.append(Conflict(tool.name, "it is defined twice, differently, and the first is taken"))
    if len(by_name) > _MAX_TOOLS:
        raise InputError(f"{tools[0].source}: more than {_MAX_TOOLS} tools. Give only those of one agent.")
    return list(by_name.values()), conflicts


def _not_defined(tools: Sequence[DefinedTool], matcher: Matcher, contract: Mapping[str, Any]) -> Iterator[Conflict]:
    """Yield a conflict for each tool that the repo or the contract has, and the definition lacks."""
    if not tools:
        return  # the export is only a part of the definition
    for name, where in matcher.undefined.items():
        yield Conflict(name, f"{where.file} has a handler for it, and the definition does not have it")
    defined_names = {loose_name(tool.name) for tool in tools}
    for name in tools_in(contract):
        if loose_name(name) not in defined_names and name not in matcher.undefined:
            yield Conflict(name, "orch.yaml has it, and the definition does not")


def _not_yet_asked(questions: Sequence[Question], asked: Sequence[Mapping[str, str]]) -> list[dict[str, str]]:
    asked_texts = {entry["question"] for entry in asked}
    by_text = {question.question: question for question in questions}
    return [question.as_written() for text, question in by_text.items() if text not in asked_texts]
