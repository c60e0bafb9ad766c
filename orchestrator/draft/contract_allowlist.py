"""What a model may write in the contract, on the principles of `allowlist`."""

import glob
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .actions import Rejected
from .allowlist import CALL, WHY_FORBIDDEN, Validator, each_item, each_value, keys
from .commands import LAUNCHERS, starts_own_code
from .repo_files import RepoFiles

# A URL whose host is neither this machine nor a `${…}`.
_REMOTE = re.compile(r"://(?!([^/@]*@)?(localhost|127\.0\.0\.1|\$\{[\w.-]+\})(:(\d+|\$\{[\w.-]+\}))?(/|$)|/)")
_MAY_LEAVE_REPO = re.compile(r"^[/~]|\.\.|\$")


class ContractAllowlist:
    """Judges a model's patches to one contract. `current` is that contract as it is written."""

    def __init__(self, repo: Path, files: RepoFiles, current: Mapping[str, Any]) -> None:
        self._repo = repo
        self._files = files
        self._current = current
        self._current_steps: list[Any] = []
        for world in (current.get("worlds") or {}).values():
            self._current_steps += world.get("build") or ()

    def check(self, patch: Mapping[str, Any]) -> None:
        """Raise `Rejected` unless a model may make this change."""
        self._sections()(patch, "")
        self._protect_users_entries(patch)

    def _sections(self) -> Validator:
        env = each_value(_local_address)
        inject = each_value(self._injected)
        world = keys(
            *("kind", "path", "paths", "health", "port", "uses", "state", "endpoint", "listen", "tables", "envelope"),
            entry=self._own_code,
            env=env,
            run=self._command,
            openapi=self._openapi,
            build=each_item(self._build_step),
        )
        tool = keys(
            *("entry", "from", "dispatch", "world", "http", "arguments", "writes", "refusals"),
            inject=inject,
            schema=self._own_schema,
            requires=each_item(CALL),
        )
        agent = keys(
            *("world", "args", "message", "reply", "session"),
            inject=inject,
            **{"entry": self._own_code, "from": self._own_code},
            http=_local_route,
            command=self._command,
            run=self._command,
            env=env,
        )
        return keys(
            vars=env,
            runtime=keys("root", install=self._dependencies, python=_python_version, env=env),
            worlds=each_value(world),
            tools=each_value(tool),
            tool_defaults=tool,
            agents=each_value(agent),
        )

    def _build_step(self, step: Any, place: str) -> None:
        if step in self._current_steps:
            return  # a list is replaced whole, so the steps that it already has may come back
        validate = keys(
            *("args", "world"),
            inject=each_value(self._injected),
            entry=self._own_code,
            file=self._visible_files,
            run=self._command,
            rows=each_value(self._visible_files),
        )
        validate(step, place)

    def _visible_files(self, pattern: Any, place: str) -> None:
        if not isinstance(pattern, str) or _MAY_LEAVE_REPO.search(pattern):
            raise Rejected(f"{place}: give a path within the repo")
        names = []
        if not (self._repo / pattern).is_file():
            matches = glob.glob(pattern, root_dir=self._repo, recursive=True)
            names = [name for name in matches if (self._repo / name).is_file()]
        try:
            for name in names or [pattern]:
                self._files.require_visible(name)
        except Rejected:
            raise Rejected(f"{place}: {pattern} must match files that you can read, and no others") from None

    def _openapi(self, path: Any, place: str) -> None:
        is_route = re.fullmatch(r"/[\w/.-]*", str(path))
        if not is_route:
            self._visible_files(path, place)

    def _dependencies(self, path: Any, place: str) -> None:
        if path != (self._current.get("runtime") or {}).get("install"):
            raise Rejected(
                f"{place} is not yours to write: packages are installed outside the sandbox. "
                "Use ask_user to have the user name the file"
            )

    def _own_code(self, entry: Any, place: str) -> None:
        module = str(entry).partition(":")[0]
        if not self._files.has_module(module):
            raise Rejected(f"{place}: the repo has no module {module}. Give module:attribute.")

    def _injected(self, source: Any, place: str) -> None:
        # A library's factory, such as a mock, would stand in for the repo's store.
        if isinstance(source, str) and not source.startswith("world:"):
            self._own_code(source, place)

    def _own_schema(self, schema: Any, place: str) -> None:
        if not isinstance(schema, str):
            raise Rejected(f"{place}: {WHY_FORBIDDEN['schema']}")
        self._own_code(schema, place)

    def _command(self, command: Any, place: str) -> None:
        if not starts_own_code(command, self._files):
            raise Rejected(
                f"{place}: a command starts a script or a module of the repo, or one of {', '.join(LAUNCHERS)}, with "
                "no code or shell syntax of yours. For any other, use ask_user to have the user write it"
            )

    def _protect_users_entries(self, patch: Mapping[str, Any]) -> None:
        """What a model cannot write, it must not change either, by removing all around it or through a var."""
        external_agents = {}
        for name, agent in (self._current.get("agents") or {}).items():
            if isinstance(agent, Mapping) and agent.get("external"):
                external_agents[name] = agent

        patched_agents = patch.get("agents", {})
        for name in external_agents:
            if patched_agents is None or name in patched_agents:
                raise Rejected(f"agents.{name} is deployed elsewhere, and only the user can change it")

        users_steps = [step for step in self._current_steps if "entry" not in step]
        users_entries = [external_agents, self._current.get("model"), self._current.get("vars"), users_steps]
        users_vars = set(re.findall(r"\$\{\s*([\w-]+)", repr(users_entries)))
        touched = users_vars.intersection(patch.get("vars") or ())
        if touched:
            raise Rejected(
                f"vars.{min(touched)} is used in what only the user can write, so only the user can change it"
            )


def _local_address(value: Any, place: str) -> None:
    if _REMOTE.search(str(value)):
        raise Rejected(f"{place}: only the user can point the agent at another host")


def _local_route(route: Any, place: str) -> None:
    if "//" in str(route):
        raise Rejected(f"{place}: {WHY_FORBIDDEN['external']}")


def _python_version(version: Any, place: str) -> None:
    if not re.fullmatch(r"3\.\d+", str(version)):
        raise Rejected(f'{place}: give a version, such as "3.12"')
