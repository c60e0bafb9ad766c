"""A contract from a pasted or exported definition, with no model. No address in the definition is ever contacted."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from orchestrator.contract.document import parse_yaml
from orchestrator.contract.load import contract_path, load_contract
from orchestrator.discover import discover
from orchestrator.discover.findings import Question
from orchestrator.discover.writing import render
from orchestrator.draft.changes import FileChange, current_text
from orchestrator.draft.editing import Append, edited
from orchestrator.draft.results import Conflict, Drafted
from orchestrator.draft.secrets import scrubbed
from orchestrator.errors import InputError
from orchestrator.project.dependency_dates import date_dependencies
from orchestrator.project.pinned_python import fit_python
from orchestrator.registry import installed
from orchestrator.wording import count

from .arguments import declared
from .formats import Defined, Definition
from .matching import Matcher, plain
from .merging import Merger, tools_in
from .parsing import STDIN, documents, read_source
from .stripping import Stripper

_MOST_TOOLS = 500
_MOST_PLACES = 20


def from_definitions(repo: Path, sources: Sequence[str]) -> Drafted:
    path, registry, drafted = contract_path(repo), installed(), Drafted()
    definition = _read(sources, drafted)
    defined, conflicts = _distinct(definition.tools())
    before = current_text(path)
    written = parse_yaml(path, before) if before else None
    if written is not None:
        load_contract(repo, registry, datetime.now(UTC), before)
    matcher = Matcher(defined, tools_in(written or {}))
    draft = discover(repo.resolve(), registry, matcher)
    if written is None:
        date_dependencies(repo, draft)
        fit_python(repo, draft)
    text = before if before and written is not None else (before + "\n" if before else "") + render(draft)
    contract = parse_yaml(path, text)
    merger = Merger(contract, draft, matcher.matches)
    merger.merge(defined, matcher.saw_code)
    conflicts += [*matcher.conflicts, *merger.conflicts, *_not_defined(defined, matcher, contract)]
    drafted.conflicts = [Conflict(one.tool, scrubbed(one.detail)) for one in dict.fromkeys(conflicts)]
    questions = [*definition.questions(), *merger.questions]
    questions += [Question(f"{one.tool}: {one.detail}. Which is right?") for one in drafted.conflicts]
    asked = {one.question: one.as_written() for one in questions}
    present = [dict(one) for one in contract.get("open_questions") or ()]
    new = [one for words, one in asked.items() if words not in [other["question"] for other in present]]
    after = edited(text, {**merger.patch, **({"open_questions": Append(new)} if new else {})})
    load_contract(repo, registry, datetime.now(UTC), after)
    drafted.open_questions = [*present, *new]
    drafted.changes = [FileChange(path, before, after)] if after != before else []
    found = f"The definition has {count(len(defined), 'tool')}; the repo's code was found for {len(matcher.matches)}."
    drafted.notes.insert(0, found)
    return drafted


def _read(sources: Sequence[str], drafted: Drafted) -> Definition:
    stripper, definition = Stripper(), Definition()
    learnt = []
    for source in dict.fromkeys(sources):
        name = STDIN if source == "-" else source
        parts = documents(name, read_source(source))
        learnt.append((name, stripper.learn(name, parts[0] if len(parts) == 1 else parts)))
    for name, document in learnt:
        recognised = definition.recognised
        definition.read(Path(name).name, stripper.clean(Path(name).name, document))
        if definition.recognised == recognised:
            raise InputError(
                f"{name}: {'no tool or assistant was found in it' if document else 'it is empty'}. Give OpenAI, "
                "Anthropic or MCP tool schemas, or the JSON export of a Vapi assistant or a Retell agent."
            )
    if not definition.tools() and not definition.questions():
        only = f", only built-in ones ({', '.join(dict.fromkeys(definition.built_in))})" * bool(definition.built_in)
        names = ", ".join(name for name, _ in learnt)
        raise InputError(f"{names}: no tool of your own is defined{only}. Export the tools too, as another --from.")
    if places := stripper.places:
        listed = "".join(f"\n  {one}" for one in places[:_MOST_PLACES]) + "\n  …" * (len(places) > _MOST_PLACES)
        drafted.notes.append(f"Stripped {count(len(places), 'secret')}:{listed}")
    if definition.built_in:
        drafted.notes.append(f"Left out, as the platform runs them: {', '.join(dict.fromkeys(definition.built_in))}.")
    return definition


def _distinct(tools: Sequence[Defined]) -> tuple[list[Defined], list[Conflict]]:
    """States and a squad's members often repeat a tool."""
    first: dict[str, Defined] = {}
    conflicts = []
    for tool in tools:
        kept = first.setdefault(tool.name, tool)
        if (declared(kept.schema), kept.path, kept.method) != (declared(tool.schema), tool.path, tool.method):
            conflicts.append(Conflict(tool.name, "it is defined twice, differently, and the first is taken"))
    if len(first) > _MOST_TOOLS:
        raise InputError(f"{tools[0].source}: more than {_MOST_TOOLS} tools. Give only those of one agent.")
    return list(first.values()), conflicts


def _not_defined(defined: Sequence[Defined], matcher: Matcher, contract: Mapping[str, Any]) -> Iterator[Conflict]:
    """With no tool, the export is only part of the definition."""
    names = {plain(one.name) for one in defined}
    for name, where in matcher.unknown.items() if defined else ():
        yield Conflict(name, f"{where.file} has a handler for it, and the definition does not have it")
    for name in tools_in(contract) if defined else ():
        if plain(name) not in names and name not in matcher.unknown:
            yield Conflict(name, "orch.yaml has it, and the definition does not")
