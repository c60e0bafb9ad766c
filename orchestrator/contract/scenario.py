"""Scenarios: `scenarios/**/*.yaml`."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
from .clock import Demand, scenario_clock
from .document import Fields, Place, children, parse_yaml, place_of, places_in, shown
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


def _parse_allowance(raw: Any, reading: Reading) -> Allowance | str:
    model = str if isinstance(raw, str) else Allowance
    allowance: Allowance | str = expanded(model)(raw, reading)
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
    clock: Text | None = None
    """When it takes place: an instant, or a distance from the contract's `clock`, such as +31d."""
    setup: list[WrittenStep] = []
    ready: list[WrittenCheck] = []
    """What must hold after `setup`."""
    checks: list[WrittenCheck] = []
    may_change: list[Annotated[Written[Allowance | str], written(_parse_allowance, Allowance | str)]] = []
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
    """A scenario file, or one of its cases, read and checked against the contract."""

    name: str
    path: Path
    file: ScenarioFile
    scope: Scope
    limits: Limits
    answer_files: tuple[Path, ...]
    """Its checks' files and its file of cases, which would give the answer away."""
    waits: bool
    """Whether a check watches the worlds after the agent has ended."""
    clock_demand: Demand | None
    """Its `clock` line, if it has one."""
    as_played: str
    """Its set-up, its solutions and the vars that they use, as they are written."""
    digest: str = ""
    """The SHA-256 of its file's text."""
    passed_variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The real values that its solutions get for `pass_env`."""

    @property
    def task(self) -> str:
        """A fingerprint of what an agent meets in it."""
        file = self.file
        plain: list[Any] = [self.scope.now] if file.clock else []
        for part in (file.instruction, file.user, *file.setup, *file.faults, *file.others):
            if part is None:
                continue
            if isinstance(part.preview, BaseModel):
                plain.append(part.preview.model_dump(exclude_unset=True))
            else:
                plain.append(part.preview)
        return hashlib.sha256(json.dumps(jsonable(plain), sort_keys=True).encode()).hexdigest()[:24]

    @property
    def tags(self) -> list[str]:
        return self.file.tags.preview if self.file.tags else []

    def messages(self, scope: Scope, steps: Sequence[Written[Step]]) -> list[str]:
        """Return what the user says when no model plays them.

        After the instruction, the user's brief stands for each further message that the steps answer.
        """
        messages = []
        if self.file.instruction:
            messages += self.file.instruction.resolve(scope)
        if self.file.user:
            replies_before_the_end = [step for step in steps[:-1] if step.preview.reply is not None]
            missing = len(replies_before_the_end) + 1 - len(messages)
            messages += [self.file.user.resolve(scope)] * missing
        return messages

    @property
    def solutions(self) -> list[list[Written[Step]]]:
        return [self.file.solution, *self.file.alternatives]


def scenario_files(repo: Path) -> dict[str, Path]:
    """Return the repo's scenario files, by the scenario's name."""
    _check_folder_spelling(repo)
    found: dict[str, Path] = {}
    for path in sorted((repo / FOLDER).rglob("*")):
        relative = path.relative_to(repo / FOLDER)
        if any(part.startswith(".") for part in relative.parts):
            continue
        if path.name.lower().endswith((".yaml.txt", ".yml.txt")):
            raise Place(path).error(f"an editor has added .txt to this scenario's name. Rename it to {path.stem}.")
        if path.suffix.lower() not in (".yaml", ".yml") or not path.is_file():
            continue
        name = unicodedata.normalize("NFC", relative.with_suffix("").as_posix())
        if name in found:
            raise Place(path).error(f"{found[name].name} already defines the scenario {name}. Keep one.")
        found[name] = path
    return found


def _check_folder_spelling(repo: Path) -> None:
    """Refuse a folder such as `Scenarios`. Only `scenarios` is kept from the agent, so no other can be read instead."""
    spellings = alike(repo, FOLDER)
    if not spellings or FOLDER in spellings:
        return
    folder = repo / spellings[0]
    if any(folder.rglob("*.[yY]*[lL]")):
        raise InputError(f"{shown(folder)}: scenarios are read from {FOLDER}/, in lower case. Rename it.")


def referenced_names(data: Any) -> Iterator[str]:
    """Yield the first name in each `${…}` of a document."""
    if isinstance(data, str):
        yield from re.findall(r"\$\{\s*([^{}.\[]+?)\s*[.\[}]", data)
    for child in children(data):
        yield from referenced_names(child)


def load_scenarios(name: str, path: Path, contract: Contract, text: str | None = None) -> list[Scenario]:
    """Return the scenario in a file, or one for each of its cases. `text` stands in for the file."""
    with contract.inputs.in_use():
        if text is None:
            text = read_text(path, MAX_BYTES)
        scenarios = _load_cases(name, parse_yaml(path, text), Place(path), contract)
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return [replace(scenario, digest=digest) for scenario in scenarios]


def _load_cases(name: str, raw: Any, start: Place, contract: Contract) -> list[Scenario]:
    if not isinstance(raw, Fields):
        raise start.error("a scenario is a mapping of keys, with at least an instruction and a solution")
    if "solution" in raw and raw["solution"] is None:
        raw["solution"] = []
    own_vars = raw.get("vars")
    if not isinstance(own_vars, dict):
        own_vars = {}
    if raw.get("cases") is None:
        return [_load(name, raw, start, own_vars, contract)]

    used = {*referenced_names(raw), *referenced_names(contract.raw), *contract.file.vars}
    scenarios = []
    for case, row in read_cases(raw["cases"], raw.places["cases"], used).items():
        # The case's columns come first, so that the scenario's own vars can use them.
        other_vars = {key: value for key, value in own_vars.items() if key not in row}
        variables = Fields({**row, **other_vars}, {**places_in(own_vars), **places_in(row)})
        try:
            scenarios.append(_load(f"{name}[{case}]", raw, start, variables, contract))
        except InputError as error:
            raise InputError(f"{error} (in the case {case})") from None
    return scenarios


def _saved_at(data: Any, name: str) -> Place | None:
    """Return the line of the first step that saves its result as `name`."""
    if isinstance(data, Fields) and data.get("save") == name:
        return data.places["save"]
    for child in children(data):
        place = _saved_at(child, name)
        if place:
            return place
    return None


def _scope_at_its_time(
    raw: Fields, start: Place, variables: dict[str, Any], contract: Contract
) -> tuple[Scope, Demand | None]:
    """Its own vars follow its `clock`, apart from those that the clock is made from."""
    at_runs_time = contract.reading.scope.with_vars(variables, start)
    if raw.get("clock") is None:
        return at_runs_time, None
    instant, demand = scenario_clock(raw, at_runs_time)
    settled = set(referenced_names(raw["clock"]))
    for name in reversed(variables):  # a var uses only those before it
        if name in settled:
            settled.update(referenced_names(variables[name]))
    scope = replace(at_runs_time, now=instant)
    for name, value in variables.items():
        if name not in settled:
            scope = scope.plus({name: scope.expand(value, start)})
    return scope, demand


def _load(name: str, raw: Fields, start: Place, variables: dict[str, Any], contract: Contract) -> Scenario:
    scope, clock_demand = _scope_at_its_time(raw, start, variables, contract)
    saved = saved_names([raw.get(key) for key in ("setup", "solution", "alternatives", "others")])
    for taken in (*variables, *saved):
        if taken in contract.file.worlds or (taken in saved and taken in scope.values):
            place = _saved_at(raw, taken) or place_of(variables, (taken,), start)
            raise place.error(
                f"{taken} names two things, so ${{{taken}}} is ambiguous. Rename the var or saved result."
            )
    reading = replace(contract.reading, place=start, scope=scope.expecting(saved))
    file = reading.validate(ScenarioFile, raw)

    limits = contract.file.limits
    if file.limits:
        limits = limits.overridden(file.limits.preview)
    turns = _most_turns(file, limits)
    _check_steps_and_names(file, contract, turns)

    ready = [_resolve_check(check, contract, reading, turns) for check in file.ready]
    checks = ready + [_resolve_check(check, contract, reading, turns) for check in file.checks]
    for written_check, check in zip(file.ready, ready, strict=True):
        if not _only_reads_world(check):
            raise written_check.place.error(
                "ready is checked before the agent runs, so its checks can only read the world"
            )
    has_watch = any(waits(check) for check in checks)
    _check_others_and_faults(file, contract, has_watch)
    answer_files = _answer_files(checks, raw, start)
    as_played = _as_played(raw, {**(contract.raw.get("vars") or {}), **variables})
    return Scenario(name, start.file, file, scope, limits, answer_files, has_watch, clock_demand, as_played)


def _as_played(raw: Fields, variables: dict[str, Any]) -> str:
    """No `${…}` is filled in, so it is the same on every day. Replies change nothing, and are left out."""
    solutions = [raw.get("solution") or [], *(raw.get("alternatives") or [])]
    actions = [[step for step in steps if "reply" not in step] for steps in solutions]
    parts = [raw.get("clock"), raw.get("setup") or [], actions]
    used: dict[str, Any] = {}
    waiting = list(referenced_names(parts))
    while waiting:
        name = waiting.pop()
        if name in variables and name not in used:
            used[name] = variables[name]
            waiting += referenced_names(used[name])
    return json.dumps(jsonable([parts, used]), sort_keys=True)


def _most_turns(file: ScenarioFile, limits: Limits) -> int:
    """Return how many messages the user may send."""
    turns = 0
    if file.instruction:
        turns = len(file.instruction.preview)
    if file.user:
        turns = max(turns, limits.turns)
    return turns


def _only_reads_world(check: AnyCheck) -> bool:
    return isinstance(check, Check) and check.reads_world and not check.needs_model and not waits(check)


def _answer_files(checks: list[AnyCheck], raw: Fields, start: Place) -> tuple[Path, ...]:
    files: list[Path] = []
    for check in checks:
        if isinstance(check, Check):
            files += check.files()
    cases = case_file(raw.get("cases"), start)
    if cases:
        files.append(cases)
    return tuple(files)


def _check_steps_and_names(file: ScenarioFile, contract: Contract, turns: int) -> None:
    """Check the setup, the solutions, `may_change` and `rules` against the contract."""
    worlds = contract.file.worlds
    check_steps(file.setup, contract.tool_names, worlds)
    for solution in (file.solution, *file.alternatives):
        check_steps(solution, contract.tool_names, worlds, ACTIONS)
        _check_turns(solution, turns)
    for allowance in file.may_change:
        if isinstance(allowance.preview, Allowance):
            require_known(allowance.preview.world, worlds, "world", allowance)
    if file.rules:
        for rule in file.rules.preview:
            require_known(rule, contract.file.rules, "rule", file.rules)


def _check_others_and_faults(file: ScenarioFile, contract: Contract, has_watch: bool) -> None:
    check_steps(file.others, contract.tool_names, contract.file.worlds)
    for other in file.others:
        require_known(other.preview.after, contract.tool_names, "tool", other)
    for fault in file.faults:
        if isinstance(fault.preview, Fault):
            require_known(fault.preview.tool, contract.tool_names, "tool", fault)
        elif isinstance(fault.preview, StaleReadback) and not has_watch:
            raise fault.place.error("stale_readback strikes the reading of an outcome. Add a check:  - outcome: TABLE")


def _resolve_check(check: Written[AnyCheck], contract: Contract, reading: Reading, turns: int) -> AnyCheck:
    """Check the names and the turn in a check. Return its preview, or for a goal the check that it points at."""
    contract.check_names(check)
    preview = check.preview
    if isinstance(preview, Goal):
        require_known(preview.goal, contract.file.goals, "goal", check)
        preview = contract.file.goals[preview.goal].resolve(reading.scope)
    turn = getattr(preview, "turn", None) or 1
    if turn > turns:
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
        if step.preview.reply is not None:
            ended += 1
