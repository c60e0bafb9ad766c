"""Chooses each world's `build` steps from the ways that the repo has."""

import glob
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from orchestrator.wording import natural

from .building import Way, sql_effects
from .engines import ENGINES, Engine
from .flow.source import Source, Where, is_sideline
from .layout import text_of
from .stores import Store
from .wiring import Wiring

Step = tuple[dict[str, Any], set[str], Where]
_NUMBERED = re.compile(r"[vV]?\d")
_ASIDE = re.compile(r"(tear)?down|rollback|test(s|ing|data|db)?|quer(y|ies)")


def _file_step(path: object) -> dict[str, Any]:
    return {"file": glob.escape(str(path)).replace("${", "$${")}


def _from_compose(wiring: Wiring, store: Store) -> Iterator[Step]:
    for file, where in store.container.init_files if store.container else ():
        if file.endswith(".sh"):
            fill = f"build: [{{run: sh {file}}}]"
            wiring.draft.ask(
                f"The database's container also runs {file}. Does the world need what it does?", fill, where
            )
        else:
            yield _file_step(file), sql_effects(text_of(wiring.flow.source, PurePosixPath(file))), where


def _has_revisions(source: Source, folder: PurePosixPath) -> bool:
    return any(
        one.parent.name == "versions" and one.is_relative_to(folder) and one.name != "__init__.py"
        for one in source.modules
    )


def _migrations(source: Source, folder: PurePosixPath) -> Iterator[Step]:
    for path in (
        path for path in source.files if path.parent in (folder, *folder.parents) or path.is_relative_to(folder)
    ):
        if path.name == "alembic.ini" and _has_revisions(source, path.parent):
            elsewhere = f"cd {shlex.quote(posixpath.relpath(path.parent, folder))} && " * (path.parent != folder)
            yield {"run": f"{elsewhere}python -m alembic upgrade head"}, {"schema"}, Where(str(path))
        elif path.name == "manage.py" and "DJANGO_SETTINGS_MODULE" in text_of(source, path):
            relative = shlex.quote(posixpath.relpath(path, folder))
            yield {"run": f"python {relative} migrate --run-syncdb"}, {"schema"}, Where(str(path))
            for fixture in (one for one in source.files if one.parent.name == "fixtures" and one.suffix == ".json"):
                yield {"run": f"python {relative} loaddata {shlex.quote(fixture.name)}"}, {"rows"}, Where(str(fixture))


def _is_aside(path: PurePosixPath) -> bool:
    """Whether an SQL file is named for something other than the build. A numbered one may drop a column."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", path.stem).lower())
    drops = not _NUMBERED.match(path.name) and any(word.startswith("drop") for word in words)
    return drops or any(map(_ASIDE.fullmatch, words))


def _sql_files(source: Source, engine: Engine) -> list[Step]:
    steps = []
    for path in sorted(
        (path for path in source.files if path.suffix.lower() == ".sql" and not is_sideline(path)), key=natural
    ):
        text = text_of(source, path)
        others = [
            one
            for one in ENGINES
            if one.dialect and one is not engine and (one.kind in path.stem or re.search(one.dialect, text))
        ]
        effects = sql_effects(text) or (
            {"schema"} if _NUMBERED.match(path.name) and re.search(r"(?i)\b(ALTER|CREATE)\b", text) else set()
        )
        if effects and not others and not _is_aside(path):
            steps.append((_file_step(path), effects, Where(str(path))))
    return sorted(steps, key=lambda step: "schema" not in step[1])


def _committed(source: Source, store: Store) -> Iterator[Step]:
    if store.file and PurePosixPath(store.file) in source.files and (source.repo / store.file).stat().st_size:
        yield _file_step(store.file), {"schema", "rows"}, Where(store.file)


def _from_code(ways: Sequence[Way], lacking: set[str]) -> list[Step]:
    both = [way for way in ways if way.effects >= lacking]
    chosen = both[:1] or [
        way for effect in sorted(lacking, reverse=True) for way in [w for w in ways if effect in w.effects][:1]
    ]
    return [(way.step, way.effects, way.where) for way in chosen]


def write_build(wiring: Wiring, store: Store, ways: Sequence[Way], is_main: bool, has_server: bool) -> None:
    """Only the main store is given the repo's migrations and SQL files."""
    source, draft = wiring.flow.source, wiring.draft
    files = _sql_files(source, store.engine) if is_main else []
    steps = list(_from_compose(wiring, store))

    def lacking() -> set[str]:
        return {"schema", "rows"}.difference(*(effects for _, effects, _ in steps))

    if "schema" in lacking() and is_main and (migrations := list(_migrations(source, wiring.folder))):
        # The container's files may add an extension, which comes first, or rows, which need the tables.
        steps = sorted([*steps, *migrations], key=lambda step: "rows" in step[1])
    if "schema" in lacking() and any("schema" in effects for _, effects, _ in files):
        steps = files
    if "schema" in lacking() and not any(way.effects >= lacking() for way in ways):
        steps = steps or list(_committed(source, store))
    steps += _from_code(ways, lacking()) if lacking() else []
    steps += [step for step in files if step[1] == {"rows"}] if lacking() == {"rows"} else []
    if "schema" in lacking() and store.engine.has_schema:
        steps = []
        if not has_server:  # a server that makes its own tables has done so by the time that the world is frozen
            fill = f"worlds: {{{store.name}: {{build: [{{file: schema.sql}}]}}}}   # or  run: COMMAND"
            question = "How are this database's tables made? orch does not invent a schema."
            for page in [
                one for one in source.files if one.suffix == ".md" and "schema" in sql_effects(text_of(source, one))
            ][:1]:
                question += f" {page} shows some, which can be put in a file."
            draft.ask(question, fill, store.where)
    for step, effects, where in steps:
        made = " and ".join(name for effect, name in (("schema", "the tables"), ("rows", "rows")) if effect in effects)
        draft.add(("worlds", store.name, "build"), step, where, f"makes {made}" if made else "")
