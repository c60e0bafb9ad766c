"""Chooses each world's `build` steps. orch never writes a schema: it names the repo's own way to make one, or asks.

A build needs tables, and should have rows. The sources of steps are tried in this order, each only for what is still
lacking: the files that Compose gives the container, migrations, SQL files, a committed database, and Python code.
"""

import glob
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from orchestrator.wording import natural

from ..findings import FoundTool, escaped
from ..flow.source import Module, RepoSource, Where, is_sideline
from ..wiring import Wiring
from .effects import Effect, sql_effects
from .engines import ENGINES, Engine
from .found_store import FoundStore
from .setup_code import BuildStep, CodeStep, code_steps

_NUMBERED = re.compile(r"[vV]?\d")
_NOT_FOR_BUILD = re.compile(r"(tear)?down|rollback|test(s|ing|data|db)?|quer(y|ies)")
_PRODUCTS = {Effect.SCHEMA: "the tables", Effect.ROWS: "rows"}


def write_builds(
    wiring: Wiring, stores: Sequence[FoundStore], tools: Sequence[FoundTool], program: Sequence[Module]
) -> None:
    """Write the `build` of each store's world, and ask where nothing makes its tables."""
    if not stores:
        return
    in_code = code_steps(wiring, program, {tool.body for tool in tools if tool.body})
    has_server = any(tool.server for tool in tools)
    for store in stores:
        own_code = _code_steps_for(wiring.flow.source, store, in_code, is_only_store=len(stores) == 1)
        steps = _choose_steps(wiring, store, own_code, is_main=store is stores[0])
        if Effect.SCHEMA not in _lacking(steps) or not store.engine.has_schema:
            for step in steps:
                wiring.draft.add(("worlds", store.name, "build"), step.keys, step.where, _purpose(step))
        elif not has_server:  # A server that makes its own tables has done so by the time that the world is frozen.
            _ask_for_schema(wiring, store)


def _code_steps_for(
    source: RepoSource, store: FoundStore, steps: Sequence[CodeStep], is_only_store: bool
) -> Sequence[CodeStep]:
    if not store.engine.has_schema:
        return []
    if is_only_store:
        return steps
    connecting = {connection.module for connection in store.connections}
    return [step for step in steps if connecting.intersection(source.imported_by([step.scope.module]))]


def _choose_steps(wiring: Wiring, store: FoundStore, in_code: Sequence[CodeStep], is_main: bool) -> list[BuildStep]:
    """Only the main store is given the repo's migrations and SQL files."""
    source = wiring.flow.source
    sql_files = _sql_file_steps(source, store.engine) if is_main else []
    steps = list(_compose_steps(wiring, store))
    if Effect.SCHEMA in _lacking(steps) and is_main:
        migrations = list(_migration_steps(source, wiring.folder))
        if migrations:
            # The container's files may add an extension, which comes first, or rows, which need the tables.
            steps = sorted([*steps, *migrations], key=lambda step: Effect.ROWS in step.effects)
    if Effect.SCHEMA in _lacking(steps) and Effect.SCHEMA not in _lacking(sql_files):
        steps = list(sql_files)
    if not steps and all(_lacking([step]) for step in in_code):
        steps = _committed_database_steps(source, store)
    steps += _best_code_steps(in_code, _lacking(steps))
    if _lacking(steps) == {Effect.ROWS}:
        steps += [step for step in sql_files if step.effects == {Effect.ROWS}]
    return steps


def _lacking(steps: Sequence[BuildStep]) -> set[Effect]:
    lacking = {Effect.SCHEMA, Effect.ROWS}
    for step in steps:
        lacking -= step.effects
    return lacking


def _purpose(step: BuildStep) -> str:
    products = [product for effect, product in _PRODUCTS.items() if effect in step.effects]
    if not products:
        return ""
    return f"makes {' and '.join(products)}"


def _file_step(path: str, effects: set[Effect], where: Where) -> BuildStep:
    return BuildStep({"file": escaped(glob.escape(path))}, effects, where)


def _compose_steps(wiring: Wiring, store: FoundStore) -> Iterator[BuildStep]:
    if store.container is None:
        return
    for file in store.container.init_files:
        if file.path.endswith(".sh"):
            question = f"The database's container also runs {file.path}. Does the world need what it does?"
            wiring.draft.ask(question, f"build: [{{run: sh {file.path}}}]", file.where)
        else:
            sql = wiring.flow.source.text(PurePosixPath(file.path))
            yield _file_step(file.path, sql_effects(sql), file.where)


def _migration_steps(source: RepoSource, folder: PurePosixPath) -> Iterator[BuildStep]:
    for path in source.files:
        if not (folder.is_relative_to(path.parent) or path.is_relative_to(folder)):
            continue
        if path.name == "alembic.ini" and _has_revisions(source, path.parent):
            command = "python -m alembic upgrade head"
            if path.parent != folder:
                command = f"cd {shlex.quote(posixpath.relpath(path.parent, folder))} && {command}"
            yield BuildStep({"run": command}, {Effect.SCHEMA}, Where(str(path)))
        elif path.name == "manage.py" and "DJANGO_SETTINGS_MODULE" in source.text(path):
            yield from _django_steps(source, path, folder)


def _has_revisions(source: RepoSource, folder: PurePosixPath) -> bool:
    return any(
        path.parent.name == "versions" and path.is_relative_to(folder) and path.name != "__init__.py"
        for path in source.modules
    )


def _django_steps(source: RepoSource, manage_py: PurePosixPath, folder: PurePosixPath) -> Iterator[BuildStep]:
    manage = f"python {shlex.quote(posixpath.relpath(manage_py, folder))}"
    yield BuildStep({"run": f"{manage} migrate --run-syncdb"}, {Effect.SCHEMA}, Where(str(manage_py)))
    for path in source.files:
        if path.parent.name == "fixtures" and path.suffix == ".json":
            yield BuildStep({"run": f"{manage} loaddata {shlex.quote(path.name)}"}, {Effect.ROWS}, Where(str(path)))


def _sql_file_steps(source: RepoSource, engine: Engine) -> list[BuildStep]:
    """Return a step for each SQL file that builds something, with those that make tables first."""
    paths = [path for path in source.files if path.suffix.lower() == ".sql" and not is_sideline(path)]
    steps = []
    for path in sorted(paths, key=natural):
        sql = source.text(path)
        effects = sql_effects(sql)
        if not effects and _NUMBERED.match(path.name) and re.search(r"(?i)\b(ALTER|CREATE)\b", sql):
            effects = {Effect.SCHEMA}  # It is a migration that only alters tables.
        if effects and not _is_for_other_engine(path, sql, engine) and not _is_named_for_something_else(path):
            steps.append(_file_step(str(path), effects, Where(str(path))))
    return sorted(steps, key=lambda step: Effect.SCHEMA not in step.effects)


def _is_for_other_engine(path: PurePosixPath, sql: str, engine: Engine) -> bool:
    others = [other for other in ENGINES if other.dialect and other is not engine]
    return any(other.kind in path.stem or re.search(other.dialect, sql) for other in others)


def _is_named_for_something_else(path: PurePosixPath) -> bool:
    snake_case = re.sub("(?<=[a-z])(?=[A-Z])", "_", path.stem).lower()
    words = re.findall("[a-z]+", snake_case)
    if any(map(_NOT_FOR_BUILD.fullmatch, words)):
        return True
    # A numbered file is a migration, which may well drop a column.
    return not _NUMBERED.match(path.name) and any(word.startswith("drop") for word in words)


def _committed_database_steps(source: RepoSource, store: FoundStore) -> list[BuildStep]:
    if store.file and PurePosixPath(store.file) in source.files and (source.repo / store.file).stat().st_size:
        return [_file_step(store.file, {Effect.SCHEMA, Effect.ROWS}, Where(store.file))]
    return []


def _best_code_steps(steps: Sequence[CodeStep], lacking: set[Effect]) -> list[BuildStep]:
    """Return the best step that does all that is lacking, or else the best for each effect."""
    if not lacking:
        return []
    for step in steps:
        if step.effects >= lacking:
            return [step]
    chosen: list[BuildStep] = []
    for effect in (Effect.SCHEMA, Effect.ROWS):
        if effect in lacking:
            chosen += [step for step in steps if effect in step.effects][:1]
    return chosen


def _ask_for_schema(wiring: Wiring, store: FoundStore) -> None:
    source = wiring.flow.source
    question = "How are this database's tables made? orch does not invent a schema."
    for path in source.files:
        if path.suffix == ".md" and Effect.SCHEMA in sql_effects(source.text(path)):
            question += f" {path} shows some, which can be put in a file."
            break
    fill = f"worlds: {{{store.name}: {{build: [{{file: schema.sql}}]}}}}   # or  run: COMMAND"
    wiring.draft.ask(question, fill, store.where)
