"""Scenarios: `scenarios/**/*.yaml`."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from orchestrator.errors import InputError
from orchestrator.formats.documents import MAX_BYTES
from orchestrator.formats.quoting import as_pattern
from orchestrator.formats.text import read_text
from orchestrator.plugin.checks import Check, Text
from orchestrator.plugin.faults import Fault
from orchestrator.values import jsonable
from orchestrator.wording import count

from .cases import Cases, case_file, read_cases
from .checks import AnyCheck, Goal, WrittenCheck, waits
from .claims import Claims
from .document import Fields, Place, parse_yaml, place_of, shown
from .faults import StaleReadback, WrittenFault, WrittenOther
from .fields import FORMAT_VERSION, Limits, Names, Section, Version, exactly_one, listed
from .load import Contract
from .paths import alike
from .reading import Reading, Written, expanded, written
from .scope import Scope
from .steps import ACTIONS, Step, WrittenStep, check_steps, require_known, saved_names

FOLDER = "scenarios"


class Allowance(Section):
    """One entry of `may_change`."""

    inserted: str | None = None
    updated: str | None = None
    deleted: str | None = None
    where: dict[str, Any] = {}
    """Values that the row has; for an update, had."""
    to: dict[str, Any] = {}
    """For an update: the only columns that it may set, and their new values."""
    count: int | None = Field(None, ge=0)
    """At most this many rows."""
    world: str | None = None

    @property
    def verb(self) -> str:
        return exactly_one(self, "an entry of may_change", ("inserted", "updated", "deleted"))

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.verb != "updated" and self.to:
            raise ValueError("to goes with updated. For an inserted or deleted row, use where.")
        return self


def _allowance(raw: Any, reading: Reading) -> Allowance | str:
    allowance: Allowance | str = expanded(str if isinstance(raw, str) else Allowance)(raw, reading)
    return allowance


_PATTERNS = dict.fromkeys(("success", "failure"), as_pattern)
_Turns = Annotated[list[Text], Field(min_length=1), BeforeValidator(listed, json_schema_input_type=list[Text] | Text)]


class ScenarioFile(Section):
    """A task for the agent, with a reference solution and checks."""

    version: Version = FORMAT_VERSION
    instruction: Annotated[Written[list[str]], written(expanded(_Turns), _Turns)] | None = None
    """What the user says. A list is a conversation."""
    user: Annotated[Written[str], written(expanded(Text), Text)] | None = None
    """A brief from which a model plays the user, after any `instruction`."""
    solution: list[WrittenStep]
    """The steps of a right answer. It may be empty."""
    alternatives: list[list[WrittenStep]] = []
    """More solutions. Matching any one passes."""
    setup: list[WrittenStep] = []
    ready: list[WrittenCheck] = []
    """What must hold after `setup`."""
    checks: list[WrittenCheck] = []
    may_change: list[Annotated[Written[Allowance | str], written(_allowance, Allowance | str)]] = []
    """What the agent may change besides what the solution does: a table, table.column, or certain rows."""
    faults: list[WrittenFault] = []
    """What goes wrong with the agent's calls."""
    others: list[WrittenOther] = []
    """What other actors do meanwhile."""
    claims: Annotated[Written[Claims], written(expanded(Claims, _PATTERNS), Claims)] | None = None
    """How to read a claim from the reply of an agent that states none."""
    vars: dict[str, Any] = {}
    cases: Cases = None
    """Rows of vars, or a CSV file of them. Each is a scenario, NAME[case]."""
    tags: Annotated[Written[list[str]], written(expanded(Names), Names)] | None = None
    rules: Annotated[Written[list[str]], written(expanded(Names), Names)] | None = None
    """Those of the contract's `rules` that it tests."""
    limits: Annotated[Written[Limits], written(expanded(Limits), Limits)] | None = None

    @model_validator(mode="after")
    def _somebody_speaks(self) -> Self:
        if not (self.instruction or self.user):
            raise ValueError("instruction is missing. Give what the user says, or as `user` a brief for a model.")
        return self


@dataclass(frozen=True)
class Scenario:
    name: str
    path: Path
    file: ScenarioFile
    scope: Scope
    limits: Limits
    answer_files: tuple[Path, ...]
    waits: bool
    """Whether a check watches the worlds after the agent has ended."""
    digest: str = ""
    """Of its file's text."""

    @property
    def task(self) -> str:
        """A fingerprint of what an agent meets in it."""
        file = self.file
        parts = [one.preview for one in (file.instruction, file.user, *file.setup, *file.faults, *file.others) if one]
        plain = [one.model_dump(exclude_unset=True) if isinstance(one, BaseModel) else one for one in parts]
        return hashlib.sha256(json.dumps(jsonable(plain), sort_keys=True).encode()).hexdigest()[:24]

    @property
    def tags(self) -> list[str]:
        return self.file.tags.preview if self.file.tags else []

    def messages(self, scope: Scope, steps: Sequence[Written[Step]]) -> list[str]:
        """What the user says when no model plays them: the brief stands for each message that the steps answer."""
        said = self.file.instruction.resolve(scope) if self.file.instruction else []
        turns = 1 + sum(step.preview.reply is not None for step in steps[:-1])
        return said + ([self.file.user.resolve(scope)] * (turns - len(said)) if self.file.user else [])

    @property
    def solutions(self) -> list[list[Written[Step]]]:
        return [self.file.solution, *self.file.alternatives]


def scenario_files(repo: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    # Only this spelling is kept from the agent, so another cannot be read in its place.
    if FOLDER not in (others := alike(repo, FOLDER)) and others and any((repo / others[0]).rglob("*.[yY]*[lL]")):
        raise InputError(f"{shown(repo / others[0])}: scenarios are read from {FOLDER}/, in lower case. Rename it.")
    for path in sorted((repo / FOLDER).rglob("*")):
        relative = path.relative_to(repo / FOLDER)
        hidden = any(part.startswith(".") for part in relative.parts)
        if path.name.lower().endswith((".yaml.txt", ".yml.txt")) and not hidden:
            raise Place(path).error(f"an editor has added .txt to this scenario's name. Rename it to {path.stem}.")
        if path.suffix.lower() in (".yaml", ".yml") and path.is_file() and not hidden:
            name = unicodedata.normalize("NFC", relative.with_suffix("").as_posix())
            if name in found:
                raise Place(path).error(f"{found[name].name} already defines the scenario {name}. Keep one.")
            found[name] = path
    return found


def _references(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield from re.findall(r"\$\{\s*([^{}.\[]+?)\s*[.\[}]", data)
    for item in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _references(item)


def load_scenarios(name: str, path: Path, contract: Contract, text: str | None = None) -> list[Scenario]:
    """The scenario in one file, or one for each of its cases. `text` stands in for the file."""
    text = read_text(path, MAX_BYTES) if text is None else text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return [replace(one, digest=digest) for one in _each_case(name, parse_yaml(path, text), Place(path), contract)]


def _each_case(name: str, raw: Any, start: Place, contract: Contract) -> list[Scenario]:
    if not isinstance(raw, Fields):
        raise start.error("a scenario is a mapping of keys, with at least an instruction and a solution")
    if raw.get("solution", []) is None:
        raw["solution"] = []
    own = raw["vars"] if isinstance(raw.get("vars"), dict) else {}
    if raw.get("cases") is None:
        return [_load(name, raw, start, own, contract)]
    used = {*_references(raw), *_references(contract.raw), *contract.file.vars}
    scenarios = []
    for case, row in read_cases(raw["cases"], raw.places["cases"], used).items():
        variables = Fields({**row, **{key: value for key, value in own.items() if key not in row}})
        variables.places = {**getattr(own, "places", {}), **getattr(row, "places", {})}
        try:
            scenarios.append(_load(f"{name}[{case}]", raw, start, variables, contract))
        except InputError as error:
            raise InputError(f"{error} (in the case {case})") from None
    return scenarios


def _saved_at(data: Any, name: str) -> Place | None:
    if isinstance(data, Fields) and data.get("save") == name:
        return data.places["save"]
    return next(filter(None, (_saved_at(data[key], name) for key in getattr(data, "places", ()))), None)


def _load(name: str, raw: Fields, start: Place, variables: dict[str, Any], contract: Contract) -> Scenario:
    scope = contract.reading.scope.with_vars(variables, start)
    saved = saved_names([raw.get(key) for key in ("setup", "solution", "alternatives", "others")])
    for taken in (*variables, *saved):
        if taken in contract.file.worlds or (taken in saved and taken in scope.values):
            raise (_saved_at(raw, taken) or place_of(variables, (taken,), start)).error(
                f"{taken} names two things, so ${{{taken}}} is ambiguous. Rename the var or saved result."
            )
    reading = replace(contract.reading, place=start, scope=scope.expecting(saved))
    file = reading.validate(ScenarioFile, raw)
    tools, worlds = contract.tool_names, contract.file.worlds
    limits = contract.file.limits.overridden(file.limits.preview) if file.limits else contract.file.limits
    turns = max(len(file.instruction.preview) if file.instruction else 0, limits.turns if file.user else 0)
    check_steps(file.setup, tools, worlds)
    for solution in (file.solution, *file.alternatives):
        check_steps(solution, tools, worlds, ACTIONS)
        _check_turns(solution, turns)
    for allowance in file.may_change:
        require_known(getattr(allowance.preview, "world", None), worlds, "world", allowance)
    if file.rules:
        for rule in file.rules.preview:
            require_known(rule, contract.file.rules, "rule", file.rules)
    checks = [_checked(check, contract, reading, turns) for check in (*file.ready, *file.checks)]
    for check, preview in zip(file.ready, checks, strict=False):
        if not isinstance(preview, Check) or not preview.reads_world or preview.needs_model or waits(preview):
            raise check.place.error("ready is checked before the agent runs, so its checks can only read the world")
    has_watch = any(waits(check) for check in checks)
    _check_surroundings(file, contract, has_watch)
    answers = [path for check in checks if isinstance(check, Check) for path in check.files()]
    answers += filter(None, [case_file(raw.get("cases"), start)])
    return Scenario(name, start.file, file, scope, limits, tuple(answers), has_watch)


def _check_surroundings(file: ScenarioFile, contract: Contract, has_watch: bool) -> None:
    check_steps(file.others, contract.tool_names, contract.file.worlds)
    for other in file.others:
        require_known(other.preview.after, contract.tool_names, "tool", other)
    for fault in file.faults:
        if isinstance(fault.preview, Fault):
            require_known(fault.preview.tool, contract.tool_names, "tool", fault)
        elif isinstance(fault.preview, StaleReadback) and not has_watch:
            raise fault.place.error("stale_readback strikes the reading of an outcome. Add a check:  - outcome: TABLE")


def _checked(check: Written[AnyCheck], contract: Contract, reading: Reading, turns: int) -> AnyCheck:
    contract.check_names(check)
    preview = check.preview
    if isinstance(preview, Goal):
        require_known(preview.goal, contract.file.goals, "goal", check)
        preview = contract.file.goals[preview.goal].resolve(reading.scope)
    if (getattr(preview, "turn", None) or 1) > turns:
        raise check.place.error(f"this check names a turn that never comes: the instruction has {count(turns, 'turn')}")
    return preview


def _check_turns(solution: list[Written[Step]], turns: int) -> None:
    ended = 0
    for step in solution:
        if ended == turns:
            raise step.place.error(
                f"this step comes after the last reply: the instruction has {count(turns, 'turn')}, "
                "and each reply ends one"
            )
        ended += step.preview.reply is not None
