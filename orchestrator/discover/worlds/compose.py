"""What a Compose file says of the databases. It outranks the source, whose defaults are often for a laptop."""

import os
import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from orchestrator.contract.document import read_yaml
from orchestrator.errors import InputError
from orchestrator.formats.database_images import server_in

from ..findings import Draft, split_location
from ..flow.source import RepoSource, Where, is_sideline
from .engines import ENGINES, Engine

_FILE_NAME = re.compile(r"(docker-)?compose([.-]\w+)?\.ya?ml")
_VARIABLE_WITH_DEFAULT = re.compile(r"\$\{\w+:?-([^}]*)\}")


@dataclass(frozen=True, order=True)
class InitFile:
    """A file that a database's container runs when it first starts. The container runs them in order of name."""

    name_in_container: str
    path: str
    where: Where


@dataclass(frozen=True)
class Container:
    """A service that is a database."""

    engine: Engine
    image: str
    where: Where
    init_files: list[InitFile]


@dataclass
class ComposeFile:
    """What was read from the repo's Compose file."""

    containers: list[Container] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    """The environment of the services that are not databases."""


def read_compose(source: RepoSource, folder: PurePosixPath, draft: Draft) -> ComposeFile:
    """Read the Compose file of the program in a folder. The result is empty if there is none."""
    compose = ComposeFile()
    path = _compose_path(source, folder)
    if path is None:
        return compose
    services = _services(source, path, draft)
    for name, service in services.items():
        if not isinstance(service, dict) or service.get("profiles"):
            continue
        image = _with_defaults(service.get("image"))
        engine = _engine_of(image)
        if engine:
            where = Where(str(path), services.places[name].line)
            compose.containers.append(Container(engine, image, where, _init_files(source, path, service)))
        else:
            compose.variables |= _variables(service)
    return compose


def _compose_path(source: RepoSource, folder: PurePosixPath) -> PurePosixPath | None:
    """Prefer a file in the folder or above it, and then the one with the plainest name."""
    paths = [path for path in source.files if _FILE_NAME.fullmatch(path.name)]
    above = [path for path in paths if folder.is_relative_to(path.parent)]
    elsewhere = [path for path in paths if not is_sideline(path)]
    return min(above or elsewhere, key=lambda path: len(path.name), default=None)


def _services(source: RepoSource, path: PurePosixPath, draft: Draft) -> Any:
    try:
        document = read_yaml(source.repo / path)
    except InputError as error:
        where, problem = split_location(error, path)
        _ask_about_unread(draft, where, problem)
        return {}
    if isinstance(document, dict) and isinstance(document.get("services"), dict):
        return document["services"]
    _ask_about_unread(draft, Where(str(path)), "it has no `services` of its own")
    return {}


def _ask_about_unread(draft: Draft, where: Where, problem: str) -> None:
    question = f"This Compose file was not read, so the worlds lack what it says of the databases: {problem}"
    draft.ask(question, where=where)


def _with_defaults(value: object) -> str:
    """Return a value as text, with each `${NAME:-default}` replaced by its default."""
    if value is None:
        return ""
    return _VARIABLE_WITH_DEFAULT.sub(r"\1", str(value))


def _engine_of(image: str) -> Engine | None:
    server = server_in(image)
    for engine in ENGINES:
        if server and engine.kind == server.kind:
            return engine
    return None


def _variables(service: dict[str, Any]) -> dict[str, str]:
    environment = service.get("environment")
    if isinstance(environment, dict):
        # A default may itself be a variable with a default.
        return {name: _with_defaults(_with_defaults(value)) for name, value in environment.items()}
    variables = {}
    if isinstance(environment, list):
        for assignment in environment:
            name, _, value = str(assignment).partition("=")
            variables[name] = _with_defaults(value)
    return variables


def _init_files(source: RepoSource, compose_path: PurePosixPath, service: dict[str, Any]) -> list[InitFile]:
    volumes: Any = service.get("volumes")
    if not hasattr(volumes, "places"):
        return []
    found = []
    for index, volume in enumerate(volumes):
        host_path, target = _mount(volume)
        if "docker-entrypoint-initdb.d" not in target.parts:
            continue
        mounted = PurePosixPath(os.path.normpath(compose_path.parent / host_path))
        where = Where(str(compose_path), volumes.places[index].line)
        for file in source.files:
            if not file.name.endswith((".sql", ".sql.gz", ".sh")):
                continue
            if file == mounted:
                found.append(InitFile(target.name, str(file), where))
            elif file.parent == mounted:
                found.append(InitFile(file.name, str(file), where))
    return sorted(found)


def _mount(volume: object) -> tuple[PurePosixPath, PurePosixPath]:
    """Return a volume's path on the host and its path in the container, from its long or its short form."""
    if isinstance(volume, dict):
        host_path = volume.get("source")
        target = volume.get("target")
    else:
        host_path, _, rest = str(volume).partition(":")
        target = rest.partition(":")[0]
    return PurePosixPath(_with_defaults(host_path)), PurePosixPath(_with_defaults(target))
