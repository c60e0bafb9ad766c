"""Has Compose itself merge, interpolate and check the repo's files, in a copy that holds no secret."""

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

from ruamel.yaml import YAML

from orchestrator.plugin import Host, WorldUnavailable, WorldUsageError

from .sources import Sources, find_files

_NO_ENV_FILE = re.compile(r"Couldn't find env file: (.+)|env file (.+?) not found|[Ff]ailed to load (.+?): open ")
# Compose runs on the host, and these would steer it or the loader rather than fill in the file.
_STEERING = re.compile(r"PATH$|HOME$|(LD|DYLD|DOCKER|COMPOSE|BASH|GIT|SSH|XDG|GCONV|OPENSSL)_|PYTHON[A-Z]")
_PATIENCE = 120


@dataclass(frozen=True)
class Rendered:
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
    def __init__(self, root: Path, file: str | None) -> None:
        self._root = root
        self._files = find_files(root, file)
        self._shown = " with ".join(str(path.relative_to(root)) for path in self._files)
        self._rendered: dict[tuple[tuple[str, str], ...], Rendered] = {}
        self._lock = threading.Lock()
        sources = Sources(root)
        for path in self._files:
            sources.prepare(path, self._files[0].parent)
        # Any of them may be reached by `include` or `extends`. Names are ASCII, so any byte will do for the rest.
        reached = [*self._files, *(path for path in root.rglob("*.y*ml") if path.is_file())]
        self._mentioned = {name for path in reached for name in re.findall(r"\$\{?(\w+)", path.read_text("latin-1"))}

    def render(self, variables: Mapping[str, str]) -> Rendered:
        """Compose is slow, so it runs again only if a variable that the files mention has another value."""
        key = tuple(sorted((name, value) for name, value in variables.items() if name in self._mentioned))
        with self._lock:
            if key not in self._rendered:
                self._rendered[key] = Rendered(self._shown, self._root, _unescape(self._config(variables)))
            return self._rendered[key]

    def _config(self, variables: Mapping[str, str]) -> Any:
        home = self._root.parent / "home"
        home.mkdir(exist_ok=True)
        env = {name: value for name, value in variables.items() if not _STEERING.match(name)}
        env |= {**_own_environment(), "HOME": str(home), "PWD": str(self._files[0].parent), "COMPOSE_PROFILES": "*"}
        argv = [*self._program, "--project-name", "orch", *(f"--file={path}" for path in self._files), "config"]
        while (done := _run(argv, env, self._files[0].parent)).returncode:
            if not self._supply_env_file(done.stderr):
                said = done.stderr.strip().replace(f"{self._root}/", "")[-2000:]
                raise WorldUsageError(
                    f"{self._shown}: Compose cannot read it:\n{said}\n"
                    "  Its variables come from runtime.env in orch.yaml, never from your shell or .env."
                )
        return YAML(typ="safe").load(done.stdout)

    def _supply_env_file(self, complaint: str) -> bool:
        """The copy has no .env files, and an empty one lets Compose go on."""
        if found := _NO_ENV_FILE.search(complaint):
            path = Path(found[found.lastindex or 0].strip()).resolve()
            if path.is_relative_to(self._root.parent) and not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
                return True
        return False

    @cached_property
    def _program(self) -> list[str]:
        docker, standalone = shutil.which("docker"), shutil.which("docker-compose")
        if docker and not _run([docker, "compose", "version"], _own_environment(), self._root).returncode:
            return [docker, "compose"]
        if standalone:
            return [standalone]
        raise WorldUnavailable(
            f"{self._shown} needs Compose, and neither `docker compose` nor `docker-compose` is installed. "
            "Install it, or start the service with `run`."
        )


@contextmanager
def renderer(host: Host, file: str | None) -> Iterator[Renderer]:
    with host.repo_copy() as root:
        yield Renderer(root, file)


def _own_environment() -> dict[str, str]:
    """Enough for `docker` to find its Compose plugin."""
    config = os.environ.get("DOCKER_CONFIG") or str(Path.home() / ".docker")
    return {"PATH": os.environ.get("PATH", os.defpath), "DOCKER_CONFIG": config, "LANG": "C.UTF-8"}


def _run(argv: list[str], env: Mapping[str, str], folder: Path) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv, env=env, cwd=folder, input="", capture_output=True, encoding="utf-8", timeout=_PATIENCE, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise WorldUnavailable(f"Compose could not be run: {error}") from None


def _unescape(value: Any) -> Any:
    """Compose prints a file that it could read again, so every dollar sign is doubled."""
    if isinstance(value, dict):
        return {key: _unescape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unescape(item) for item in value]
    return value.replace("$$", "$") if isinstance(value, str) else value
