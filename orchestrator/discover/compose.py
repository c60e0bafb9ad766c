"""What a Compose file says of the databases. It outranks the source, whose defaults are often for a laptop."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from orchestrator.contract.document import read_yaml
from orchestrator.errors import InputError
from orchestrator.formats.database_images import server_in

from .engines import ENGINES, Engine
from .flow.source import Source, Where, is_sideline
from .found import Draft


@dataclass(frozen=True)
class Container:
    engine: Engine
    image: str
    where: Where
    init_files: list[tuple[str, Where]]
    """The files that it runs when it starts, in their order."""


@dataclass
class Composition:
    containers: list[Container] = field(default_factory=list)
    variables: dict[str, tuple[str, Where]] = field(default_factory=dict)
    """Those of the other services."""


def _plain(value: Any) -> str:
    return re.sub(r"\$\{\w+:?-([^}]*)\}", r"\1", "" if value is None else str(value))


def _variables(service: Any, file: str) -> Iterator[tuple[str, tuple[str, Where]]]:
    written: Any = service.get("environment")
    for key in getattr(written, "places", ()):
        name, _, value = (key, "=", _plain(written[key])) if isinstance(key, str) else str(written[key]).partition("=")
        yield name, (_plain(value), Where(file, written.places[key].line))


def _init_files(source: Source, path: PurePosixPath, service: Any) -> list[tuple[str, Where]]:
    found = []
    volumes: Any = service.get("volumes")
    for index, volume in enumerate(volumes if hasattr(volumes, "places") else ()):
        parts = (
            (volume.get("source"), volume.get("target")) if isinstance(volume, dict) else [*str(volume).split(":"), ""]
        )
        origin, target = (
            PurePosixPath(os.path.normpath(path.parent / _plain(parts[0]))),
            PurePosixPath(_plain(parts[1])),
        )
        for file in source.files if "docker-entrypoint-initdb.d" in target.parts else ():
            if origin in (file, file.parent) and file.name.endswith((".sql", ".sql.gz", ".sh")):
                found.append(
                    (
                        target.name if origin == file else file.name,
                        str(file),
                        Where(str(path), volumes.places[index].line),
                    )
                )
    return [(file, where) for _, file, where in sorted(found)]


def _engine_of(image: str) -> Engine | None:
    server = server_in(image)
    for engine in ENGINES:
        if server and engine.kind == server.kind:
            return engine
    return None


def _services(source: Source, path: PurePosixPath, draft: Draft) -> Any:
    line, problem = 1, "it has no `services` of its own"
    try:
        document = read_yaml(source.repo / path)
        if isinstance(document, dict) and isinstance(document.get("services"), dict):
            return document["services"]
    except InputError as error:
        problem = str(error).partition("\n")[0]
        if placed := re.match(rf".*?{re.escape(path.name)}(?::(\d+))?: (.*)", problem):
            line, problem = int(placed[1] or 1), placed[2]
    draft.ask(
        f"This Compose file was not read, so the worlds lack what it says of the databases: {problem}",
        where=Where(str(path), line),
    )
    return {}


def read_compose(source: Source, root: PurePosixPath, draft: Draft) -> Composition:
    composition = Composition()
    files = [path for path in source.files if re.fullmatch(r"(docker-)?compose([.-]\w+)?\.ya?ml", path.name)]
    files = [path for path in files if path.parent in (root, *root.parents) or not is_sideline(path)]
    for path in sorted(files, key=lambda path: (path.parent not in (root, *root.parents), len(path.name)))[:1]:
        services = _services(source, path, draft)
        for name, service in services.items():
            if not isinstance(service, dict) or service.get("profiles"):
                continue
            image = _plain(service.get("image"))
            if engine := _engine_of(image):
                where = Where(str(path), services.places[name].line)
                composition.containers.append(Container(engine, image, where, _init_files(source, path, service)))
            else:
                composition.variables |= dict(_variables(service, str(path)))
    return composition
