"""What a model may write. A draft is tried before the user has seen it, so these are lists of what is allowed.

Nothing on them runs outside the sandbox, reads a file that the model cannot see, opens the network, stands in for a
tool or a schema, or excuses a failure.
"""

import glob
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from orchestrator.plugin.guard import sql_tokens
from orchestrator.plugin.text import show

from .actions import Rejected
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


def _starts_a_program(command: Any) -> bool:
    with suppress(ValueError):
        bare = re.sub(r"\$\{([\w-]+\.)?(port|host|path|url)\}", "X", str(command))
        bare = re.sub(r" -c [\w./-]+\.(ini|toml|cfg|py)\b", "", bare)  # a file of settings, not code
        return not re.search(r"[;&|<>`$\n]", bare) and not any(
            re.search(r"\s", word) or re.fullmatch(r"-[A-Za-z]*c|-c.*\W.*|-e|--eval|--command.*", word)
            for word in shlex.split(bare)
        )
    return False


_ROWS = named(_only(lambda rows: isinstance(rows, list), "give the rows themselves, as a list"))
_COMMAND = _only(
    _starts_a_program, "a command starts one of the repo's programs, with no code or shell syntax of yours"
)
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
        module = "/" + str(entry).partition(":")[0].replace(".", "/")
        if not any(f"/{name}".endswith((f"{module}.py", f"{module}/__init__.py")) for name in files.names):
            raise Rejected(f"{place}: the repo has no module {str(entry).partition(':')[0]}. Give module:attribute.")

    build_step = keys("args", "inject", "world", entry=own_code, file=visible, run=_COMMAND, rows=named(visible))
    # A list is replaced whole, so the steps that it already has may come back.
    old_steps = [step for one in (current.get("worlds") or {}).values() for step in one.get("build") or ()]
    world = keys(
        *("kind", "path", "paths", "health", "port", "uses", "state", "endpoint", "listen", "tables", "envelope"),
        entry=own_code,
        env=_ENV,
        run=_COMMAND,
        openapi=lambda path, place: None if re.fullmatch(r"/[\w/.-]*", str(path)) else visible(path, place),
        build=each(lambda step, place: None if step in old_steps else build_step(step, place)),
    )
    tool = keys(
        *("entry", "from", "dispatch", "world", "http", "inject", "arguments", "writes", "refusals"),
        schema=_only(lambda value: isinstance(value, str), _WHY["schema"]),
        requires=each(CALL),
    )
    agent = keys(
        *("world", "inject", "args", "message", "reply", "session"),
        **dict.fromkeys(("entry", "from"), own_code),
        http=_only(lambda route: "//" not in str(route), _WHY["external"]),
        command=_COMMAND,
        run=_COMMAND,
        env=_ENV,
    )

    def agents(value: Any, place: str) -> None:
        for name, old in (current.get("agents") or {}).items():
            if name in dict(_pairs(value, place)) and isinstance(old, Mapping) and old.get("external"):
                raise Rejected(f"{place}.{name} is deployed elsewhere, and only the user can change it")
        named(agent)(value, place)

    version = _only(lambda value: re.fullmatch(r"3\.\d+", str(value)), 'give a version, such as "3.12"')
    runtime = keys("root", install=dependencies, python=version, env=_ENV)
    return keys(vars=_ENV, runtime=runtime, worlds=named(world), tools=named(tool), tool_defaults=tool, agents=agents)


def news(patch: Any, current: Any) -> Any:
    """A patch without what is so already, as a model repeats what it was shown."""
    if not (isinstance(patch, Mapping) and isinstance(current, Mapping)):
        return patch
    changed = {key: news(value, current.get(key)) for key, value in patch.items() if value != current.get(key)}
    return {key: value for key, value in changed.items() if value != {} or key not in current}
