"""Where a scenario's snapshot is kept, and its format."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError
from ruamel.yaml.comments import CommentedMap, CommentedSeq, TaggedScalar
from ruamel.yaml.scalarstring import LiteralScalarString

from orchestrator.contract.document import Place, parse_yaml, shown
from orchestrator.contract.load import Contract
from orchestrator.contract.named_files import code_files, data_of_code, digests, files_of_plays
from orchestrator.contract.scenario import Scenario
from orchestrator.errors import InputError
from orchestrator.formats.documents import MAX_BYTES, yaml_text
from orchestrator.formats.file_names import path_for
from orchestrator.formats.text import read_text
from orchestrator.sandbox.disk import fingerprint
from orchestrator.wording import show

from .observing import Observation

VERSION = 1
_HEADER = "# What a scenario's solution does. orch writes this file: review it, and commit it.\n"
_LONGEST_ON_ONE_LINE = 90


class _Step(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    call: str = ""
    args: Any = None
    status: str = ""
    result: Any = None
    error: Any = None
    changes: (
        dict[str, dict[Literal["inserted", "updated", "deleted"], Any] | Literal["<varies>"]] | Literal["<varies>"]
    ) = {}


class _Format(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    version: Literal[1]
    scenario: str
    clock: AwareDatetime
    now: AwareDatetime | None = None
    solution: list[_Step]
    alternatives: list[list[_Step]] = []


@dataclass(frozen=True)
class Snapshot:
    scenario: str
    """The `played_fingerprint` of the scenario, as it was then."""
    clock: datetime
    """The instant of the run in which the solution did this."""
    observation: Observation


def played_fingerprint(contract: Contract, scenario: Scenario) -> str:
    """Fingerprint what decides a solution's calls. An edit to anything else must not accept a change in a tool."""
    files = digests(contract, files_of_plays(contract, scenario))
    if files:  # a step in Python may import the tools, or read a file that they read too
        of_the_app = digests(contract, [*code_files(contract), *data_of_code(contract)])
        files = {name: digest for name, digest in files.items() if name not in of_the_app}
    # Git may give another machine the same file with other line ends.
    contents = [contract.inputs.read(contract.repo / name).replace(b"\r\n", b"\n") for name in sorted(files)]
    return fingerprint(scenario.as_played, contents)[:12]


def folder_of(contract: Contract) -> Path | None:
    name = contract.file.snapshots
    return contract.repo / name if name else None


def path_of(folder: Path, scenario: str) -> Path:
    path = path_for(folder, scenario)
    return path.with_name(f"{path.name}.yaml")


def read_snapshot(path: Path) -> Snapshot:
    """Raises `InputError` for a file that is no snapshot, as after a merge that left its markers."""
    text = read_text(path, MAX_BYTES)
    if any(line.startswith(("<<<<<<< ", ">>>>>>> ")) for line in text.splitlines()):
        raise InputError(f"{shown(path)} has the markers of a merge conflict in it")
    data = parse_yaml(path, text)
    version = data.get("version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise Place(path).error(f"this snapshot has version {version}, which needs a later orch than this one")
    try:
        known = _Format.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][:4])) or "the file"
        raise Place(path).error(f"this is not a snapshot as orch writes one: {where}: {first['msg']}") from None
    solutions = _with_plain_floats([data["solution"], *data.get("alternatives", [])])
    return Snapshot(known.scenario, known.clock.astimezone(UTC), Observation(solutions, known.now or known.clock))


def _with_plain_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_plain_floats(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_plain_floats(item) for item in value]
    return float(value) if isinstance(value, float) else value


def snapshot_text(snapshot: Snapshot) -> str:
    solution, *alternatives = snapshot.observation.solutions
    document: dict[str, Any] = {"version": VERSION, "scenario": snapshot.scenario, "clock": _stamp(snapshot.clock)}
    if snapshot.observation.now != snapshot.clock:
        document["now"] = _stamp(snapshot.observation.now)
    document["solution"] = _styled_steps(solution)
    if alternatives:
        document["alternatives"] = [_styled_steps(steps) for steps in alternatives]
    return _HEADER + yaml_text(document)


def _stamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _styled_steps(steps: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give each row a line of its own, so that the diff of a pull request shows the one that changed."""
    styled = []
    for step in steps:
        own = {name: _styled(value) for name, value in step.items()}
        if isinstance(step.get("changes"), dict):
            own["changes"] = {table: _styled_table(by_verb) for table, by_verb in step["changes"].items()}
        styled.append(own)
    return styled


def _styled_table(by_verb: Any) -> Any:
    if not isinstance(by_verb, dict):
        return by_verb
    styled = {}
    for verb, rows in by_verb.items():
        styled[verb] = [_styled(row) for row in rows] if isinstance(rows, list) else _styled(rows)
    return styled


def _styled(value: Any) -> Any:
    if value is None:  # which would otherwise be written as nothing at all
        return TaggedScalar("null", tag="tag:yaml.org,2002:null")
    if isinstance(value, str):
        return LiteralScalarString(value) if _reads_as_a_block(value) else str(value)
    collection: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        collection = CommentedMap({name: _styled(item) for name, item in value.items()})
    elif isinstance(value, list):
        collection = CommentedSeq([_styled(item) for item in value])
    else:
        return value
    line = show(value, _LONGEST_ON_ONE_LINE + 1)
    if len(line) <= _LONGEST_ON_ONE_LINE and "\\n" not in line:
        collection.fa.set_flow_style()
    return collection


def _reads_as_a_block(text: str) -> bool:
    """An editor would trim the space at the end of a line, and with it change the value."""
    lines = text.removesuffix("\n").split("\n")
    is_plain = all(line.isprintable() and line == line.rstrip() for line in lines)
    return len(lines) > 1 and is_plain and not text[0].isspace() and bool(lines[-1])


def orphans(folder: Path, scenarios: Collection[str]) -> list[Path]:
    """Return the snapshots whose scenario is gone. A file that orch did not write is none of them."""
    wanted = {path_of(folder, name) for name in scenarios}
    strays = [path for path in sorted(folder.rglob("*.yaml")) if path not in wanted and path.is_file()]
    return [path for path in strays if _HEADER.strip().encode() in path.read_bytes()[: 2 * len(_HEADER)]]
