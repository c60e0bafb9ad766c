"""Have Compose itself merge, interpolate and check the repo's files, in a copy that holds no secret.

Compose's JSON output has every key in its long form, so nothing else here needs to know the short forms.
"""

import json
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from orchestrator.plugin import Host, WorldUnavailable, WorldUsageError

from .sources import Sources, find_files

_MISSING_ENV_FILE = re.compile(r"env file (.+?) not found|[Ff]ailed to load (.+?): open ")
_VARIABLE = re.compile(rb"\$\{?(\w+)")
# Compose runs on the host, and these variables would steer it or the loader rather than fill in the file.
_STEERING = re.compile(r"PATH$|HOME$|(LD|DYLD|DOCKER|COMPOSE|BASH|GIT|SSH|XDG|GCONV|OPENSSL)_|PYTHON[A-Z]")
_TIMEOUT = 120  # seconds


@dataclass(frozen=True)
class Rendered:
    """A Compose file as Compose prints it."""

    shown: str
    """The files' names, for messages."""
    root: Path
    """The copy of the repo, into which its paths lead."""
    document: Mapping[str, Any]

    @property
    def services(self) -> Mapping[str, Mapping[str, Any]]:
        return self.document.get("services") or {}

    def error(self, service: str, problem: str) -> WorldUsageError:
        return WorldUsageError(f"{self.shown}: the service {service} {problem}")


class Renderer:
    """Renders one Compose file, with its override file, for any set of variables."""

    def __init__(self, root: Path, file: str | None) -> None:
        self._root = root
        self._files = find_files(root, file)
        self._folder = self._files[0].parent
        self._shown = " with ".join(str(path.relative_to(root)) for path in self._files)
        self._rendered: dict[frozenset[tuple[str, str]], Rendered] = {}
        self._lock = threading.Lock()
        sources = Sources(root)
        for path in self._files:
            sources.prepare(path, self._folder)
        self._mentioned = self._mentioned_variables()

    def _mentioned_variables(self) -> set[str]:
        names: set[str] = set()
        # Any YAML file in the repo may be reached by `include` or `extends`.
        for path in (*self._files, *self._root.rglob("*.y*ml")):
            if path.is_file():
                names.update(name.decode() for name in _VARIABLE.findall(path.read_bytes()))
        return names

    def render(self, variables: Mapping[str, str]) -> Rendered:
        """Return the rendered file. Compose is slow, so it runs again only if a variable that it uses has changed."""
        key = frozenset((name, value) for name, value in variables.items() if name in self._mentioned)
        with self._lock:
            if key not in self._rendered:
                self._rendered[key] = Rendered(self._shown, self._root, _unescape(self._config(variables)))
            return self._rendered[key]

    def _config(self, variables: Mapping[str, str]) -> Any:
        home = self._root.parent / "home"
        home.mkdir(exist_ok=True)
        env = {name: value for name, value in variables.items() if not _STEERING.match(name)}
        env.update(_own_environment(), HOME=str(home), PWD=str(self._folder), COMPOSE_PROFILES="*")
        file_options = [f"--file={path}" for path in self._files]
        argv = [*self._command, "--project-name", "orch", *file_options, "config", "--format", "json"]
        while True:
            result = _run(argv, env, self._folder)
            if result.returncode == 0:
                return json.loads(result.stdout)
            if not self._supply_env_file(result.stderr):
                complaint = result.stderr.strip().replace(f"{self._root}/", "")[-2000:]
                raise WorldUsageError(
                    f"{self._shown}: Compose cannot read it:\n{complaint}\n"
                    "  Its variables come from runtime.env in orch.yaml, never from your shell or .env."
                )

    def _supply_env_file(self, complaint: str) -> bool:
        """If Compose misses an env file, make an empty one and return true. The copy of the repo has no .env files."""
        missing = _MISSING_ENV_FILE.search(complaint)
        if not missing:
            return False
        path = Path((missing[1] or missing[2]).strip()).resolve()
        if path.exists() or not path.is_relative_to(self._root.parent):
            return False
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        return True

    @cached_property
    def _command(self) -> list[str]:
        return compose_command(self._shown)


def compose_command(needed_by: str) -> list[str]:
    """Return the command that runs Compose 2 or later: Docker's plugin, or else the same program on its own."""
    docker = shutil.which("docker")
    if docker and _version([docker, "compose"]) is not None:
        return [docker, "compose"]
    standalone = shutil.which("docker-compose")
    if not standalone:
        raise WorldUnavailable(
            f"{needed_by} needs Compose, and neither `docker compose` nor `docker-compose` is installed. "
            "Install it, or start the service with `run`."
        )
    version = _version([standalone]) or ""
    if version.startswith("1."):
        raise WorldUnavailable(
            f"{needed_by} needs Compose 2 or later, and {standalone} is version {version}. "
            "Install Docker's Compose plugin, so that `docker compose version` works, or start the service with `run`."
        )
    return [standalone]


def _version(command: list[str]) -> str | None:
    result = _run([*command, "version", "--short"], _own_environment(), Path("/"))
    if result.returncode != 0:
        return None
    return result.stdout.strip()


@contextmanager
def renderer(host: Host, file: str | None) -> Iterator[Renderer]:
    with host.repo_copy() as root:
        yield Renderer(root, file)


def _own_environment() -> dict[str, str]:
    """Return just enough of orch's environment for `docker` to find its Compose plugin."""
    config = os.environ.get("DOCKER_CONFIG") or str(Path.home() / ".docker")
    return {"PATH": os.environ.get("PATH", os.defpath), "DOCKER_CONFIG": config, "LANG": "C.UTF-8"}


def _run(argv: list[str], env: Mapping[str, str], folder: Path) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv, env=env, cwd=folder, input="", capture_output=True, encoding="utf-8", timeout=_TIMEOUT, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise WorldUnavailable(f"Compose could not be run: {error}") from None


def _unescape(value: Any) -> Any:
    """Undo the doubling of each dollar sign, by which Compose prints a file that it could read again."""
    if isinstance(value, dict):
        return {key: _unescape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unescape(item) for item in value]
    if isinstance(value, str):
        return value.replace("$$", "$")
    return value
