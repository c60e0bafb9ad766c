"""What a model may write. A draft is tried before the user has seen it, so these are lists of what is allowed.

Nothing on them runs outside the sandbox, reads a file that the model cannot see, opens the network, stands in for a
tool or a schema, or excuses a failure. The exception is `runtime.install`: uv installs the repo's own dependencies on
the host, as it does for a contract from discovery.
"""

import glob
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from orchestrator.formats.sql_guard import sql_tokens
from orchestrator.wording import show

from .actions import Rejected
from .commands import LAUNCHERS, starts_own_code
from .files import Files

Permit = Callable[[Any, str], None]
"""Given a value and its place, raises `Rejected` unless a model may write it there."""

_WHY = {
    **dict.fromkeys(
        ("waive", "probes", "ignore", "may_change", "refusal_may_change"), "only the user can excuse something"
    ),
    **dict.fromkeys(("responses", "sql"), "a model does not stand in for the repo's own tools and schema"),
    **dict.fromkeys(("python", "interpreter"), "it would run outside the sandbox"),
    **dict.fromkeys(("external", "url"), "only the user can say that an agent is deployed elsewhere"),
    "schema": "give `arguments`, or the module:attr of the repo's own schemas",
    "judge": "a judged check cannot be proved",
}
_WRITES = ("INSERT", "UPDATE", "DELETE")
_DEPENDENCIES = re.compile(r"(.*/)?(pyproject\.toml|setup\.py)|.*requirements.*\.(txt|in)")
_REMOTE = re.compile(r"://(?!([^/@]*@)?(localhost|127\.0\.0\.1|\$\{[\w.-]+\})(:(\d+|\$\{[\w.-]+\}))?(/|$)|/)")


def anything(value: Any, place: str) -> None:
    """Plain data, which the contract's own validation judges."""


def _pairs(value: Any, place: str) -> Iterable[tuple[str, Any]]:
    """Text would pass unread here, and a `${…}` could then turn into any mapping."""
    if not isinstance(value, Mapping):
        raise Rejected(f"{place}: give a JSON object, not {show(value, 60)}")
    return value.items()


def keys(*plain: str, **special: Permit) -> Permit:
    permits = {**dict.fromkeys(plain, anything), **special}

    def permit(value: Any, place: str) -> None:
        for key, item in _pairs(value, place):
            if key not in permits:
                why = _WHY.get(key, f"you may write: {', '.join(permits)}")
                raise Rejected(f"{place}.{key} is not yours to write: {why}".lstrip("."))
            if item is not None:
                permits[key](item, f"{place}.{key}".lstrip("."))

    return permit


def each(permit: Permit) -> Permit:
    """For every item of a list."""

    def permit_all(value: Any, place: str) -> None:
        for index, item in enumerate(value if isinstance(value, list) else [value]):
            permit(item, f"{place}.{index}")

    return permit_all


def named(permit: Permit) -> Permit:
    """For every value of a mapping."""

    def permit_all(value: Any, place: str) -> None:
        for name, item in _pairs(value, place):
            if item is not None:
                permit(item, f"{place}.{name}")

    return permit_all


def _only(holds: Callable[[Any], object], complaint: str) -> Permit:
    def permit(value: Any, place: str) -> None:
        if not holds(value):
            raise Rejected(f"{place}: {complaint}")

    return permit


def _only_rows(sql: Any) -> bool:
    """Engines differ in where a statement ends, so it has to hold for each."""
    if not isinstance(sql, str) or "${" in re.sub(r"\$\{(today|now)[-+\w]*\}", "", sql):
        return False
    scripts = [
        [";", *(token.text.upper() for token in sql_tokens(sql, one))] for one in ("sqlite", "postgres", "mysql")
    ]
    return all(word in (*_WRITES, ";") for words in scripts for last, word in pairwise(words) if last == ";")


_ROWS = named(_only(lambda rows: isinstance(rows, list), "give the rows themselves, as a list"))
_ENV = named(_only(lambda value: not _REMOTE.search(str(value)), "only the user can point the agent at another host"))
_SQL = _only(_only_rows, "SQL here is INSERT, UPDATE or DELETE, with no ${…} but dates")

CALL = keys("call", "args", "expect", "save")
CHECK = keys(
    *("name", "world", "same_as_solution", "goal", "state", "query", "equals", "rows", "reply", "turn"),
    *("inserted", "updated", "deleted", "where", "to", "count", "called", "not_called", "args", "status", "after"),
)
SEQUENCE = keys("name", "state", "world", calls=each(CALL))
_SOLUTION = each(keys("call", "args", "expect", "save", "reply"))
SCENARIO = keys(
    *("instruction", "tags", "rules"),
    setup=each(keys("call", "args", "save", "world", rows=_ROWS, sql=_SQL)),
    ready=each(CHECK),
    solution=_SOLUTION,
    alternatives=each(_SOLUTION),
    checks=each(CHECK),
)


def contract_permit(repo: Path, files: Files, current: Mapping[str, Any]) -> Permit:
    def visible(pattern: Any, place: str) -> None:
        if not isinstance(pattern, str) or re.search(r"^[/~]|\.\.|\$", pattern):
            raise Rejected(f"{place}: give a path within the repo")
        found = [pattern] if (repo / pattern).is_file() else glob.glob(pattern, root_dir=repo, recursive=True)
        for name in [one for one in found if (repo / one).is_file()] or [pattern]:
            try:
                files.known(name)
            except Rejected:
                raise Rejected(f"{place}: {pattern} must match files that you can read, and no others") from None

    def dependencies(path: Any, place: str) -> None:
        visible(path, place)
        _only(_DEPENDENCIES.fullmatch, "give a requirements file, pyproject.toml or setup.py")(path, place)

    def own_code(entry: Any, place: str) -> None:
        if not files.has_module(module := str(entry).partition(":")[0]):
            raise Rejected(f"{place}: the repo has no module {module}. Give module:attribute.")

    def supplied(source: Any, place: str) -> None:
        """A library's factory, such as a mock, would stand in for the repo's store."""
        if isinstance(source, str) and not source.startswith("world:"):
            own_code(source, place)

    def own_schema(value: Any, place: str) -> None:
        _only(lambda one: isinstance(one, str), _WHY["schema"])(value, place)
        own_code(value, place)

    command = _only(
        lambda value: starts_own_code(value, files),
        f"a command starts a script or a module of the repo, or one of {', '.join(LAUNCHERS)}, with no code or shell "
        "syntax of yours. For any other, use ask_user to have the user write it",
    )
    inject = named(supplied)
    build_step = keys("args", "world", inject=inject, entry=own_code, file=visible, run=command, rows=named(visible))
    # A list is replaced whole, so the steps that it already has may come back.
    old_steps = [step for one in (current.get("worlds") or {}).values() for step in one.get("build") or ()]
    world = keys(
        *("kind", "path", "paths", "health", "port", "uses", "state", "endpoint", "listen", "tables", "envelope"),
        entry=own_code,
        env=_ENV,
        run=command,
        openapi=lambda path, place: None if re.fullmatch(r"/[\w/.-]*", str(path)) else visible(path, place),
        build=each(lambda step, place: None if step in old_steps else build_step(step, place)),
    )
    tool = keys(
        *("entry", "from", "dispatch", "world", "http", "arguments", "writes", "refusals"),
        inject=inject,
        schema=own_schema,
        requires=each(CALL),
    )
    agent = keys(
        *("world", "args", "message", "reply", "session"),
        inject=inject,
        **dict.fromkeys(("entry", "from"), own_code),
        http=_only(lambda route: "//" not in str(route), _WHY["external"]),
        command=command,
        run=command,
        env=_ENV,
    )

    version = _only(lambda value: re.fullmatch(r"3\.\d+", str(value)), 'give a version, such as "3.12"')
    runtime = keys("root", install=dependencies, python=version, env=_ENV)
    sections = keys(
        vars=_ENV, runtime=runtime, worlds=named(world), tools=named(tool), tool_defaults=tool, agents=named(agent)
    )

    def permit(patch: Any, place: str) -> None:
        sections(patch, place)
        _leave_the_users_alone(patch, current)

    return permit


def _leave_the_users_alone(patch: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    """What a model cannot write, it cannot change by removing all around it, or through a var."""
    agents = current.get("agents") or {}
    deployed = {name: one for name, one in agents.items() if isinstance(one, Mapping) and one.get("external")}
    for name in deployed:
        if "agents" in patch and (patch["agents"] is None or name in patch["agents"]):
            raise Rejected(f"agents.{name} is deployed elsewhere, and only the user can change it")
    steps = [step for world in (current.get("worlds") or {}).values() for step in world.get("build") or ()]
    users = [deployed, current.get("model"), current.get("vars"), [step for step in steps if "entry" not in step]]
    if used := {*(patch.get("vars") or ())} & {*re.findall(r"\$\{\s*([\w-]+)", repr(users))}:
        raise Rejected(f"vars.{min(used)} is used in what only the user can write, so only the user can change it")


def news(patch: Any, current: Any) -> Any:
    """A patch without what is so already, as a model repeats what it was shown."""
    if not (isinstance(patch, Mapping) and isinstance(current, Mapping)):
        return patch
    changed = {key: news(value, current.get(key)) for key, value in patch.items() if value != current.get(key)}
    return {key: value for key, value in changed.items() if value != {} or key not in current}
