"""The agent's Python on this machine, and the folders that it needs."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import BuildError, OrchError

from .disk import fingerprint

_DESCRIBE = "import json, sys; print(json.dumps([sys.executable, sys.version, sys.prefix, sys.base_prefix, sys.path]))"
# The parts of a prefix that a sandbox may read. The whole prefix may be ~/.local, or the repo itself.
_PARTS = ("bin", "lib", "lib64", "pyvenv.cfg", "ssl", "share/zoneinfo", "Python", "Resources")


@dataclass(frozen=True)
class Interpreter:
    """A Python on this machine, as a local sandbox needs to know it."""

    executable: str
    identity: str
    """A fingerprint of the executable, its version and its installed packages."""
    readable: Sequence[str]
    outside_paths: Sequence[str]
    """The import paths that are in neither the installation nor the repo."""
    repo_paths: Sequence[str]
    """The import paths within the repo, as an editable install leaves them. They have to lead to the copy."""


@dataclass(frozen=True)
class _Description:
    """What a Python says about itself."""

    executable: str
    version: str
    prefixes: Sequence[str]
    import_paths: Sequence[str]


def find_interpreter(name: str, repo: Path) -> str:
    """Resolve `runtime.interpreter`, which is a virtual environment, an executable or a command on PATH."""
    path = repo / Path(name).expanduser()
    if path.is_dir():
        path = path / "bin/python"
    found = shutil.which(path)
    if not found and "/" not in name:
        found = shutil.which(name)
    if not found:
        raise OrchError(
            f"runtime.interpreter: there is no Python at {name}. Create it, or let orch build one from the "
            "repo's dependencies:\n    runtime: {install: requirements.txt}"
        )
    return str(found)


def inspect_interpreter(python: str, repo: Path, source: Path | None = None) -> Interpreter:
    """Run a Python to learn its folders. `source` is a copy of the repo that packages were installed from."""
    description = _describe(python)
    installation = _installation(description)
    repo_paths = []
    outside_paths = []
    packages = []
    for entry in description.import_paths:
        if not entry or not os.path.exists(entry):
            continue
        path = Path(entry)
        is_site_packages = path.name.endswith("-packages")
        in_repo = _relative_to_repo(path, repo, source)
        if any(path.is_relative_to(part) for part in installation):
            packages.append(_package_names(path) if is_site_packages else [])
        elif in_repo is not None:
            repo_paths.append(str(in_repo))
        elif is_site_packages or not (repo.is_relative_to(path) or _is_orch(path)):
            outside_paths.append(str(path))
            packages.append(_package_names(path))
    return Interpreter(
        executable=description.executable,
        identity=fingerprint(description.executable, description.version, packages),
        readable=[str(part) for part in installation] + outside_paths,
        outside_paths=outside_paths,
        repo_paths=repo_paths,
    )


def _describe(python: str) -> _Description:
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    command = [python, "-B", "-c", _DESCRIBE]
    try:
        answer = subprocess.run(command, capture_output=True, env=env, cwd="/", timeout=60, check=True)
        executable, version, prefix, base_prefix, import_paths = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        stderr = getattr(error, "stderr", None) or b""
        cause = stderr.decode(errors="replace").strip() or error
        raise BuildError(f"{python} does not run as a Python: {cause}") from None
    major, minor = version.split(".")[:2]
    if (int(major), int(minor)) < (3, 9):
        raise BuildError(f"{python} is Python {version.split()[0]}, and an agent needs 3.9 or later")
    return _Description(executable, version, [prefix, base_prefix], import_paths)


def _installation(description: _Description) -> list[Path]:
    """Return the files and folders that make up this Python, including those that its executable links to."""
    prefixes = [Path(prefix) for prefix in description.prefixes]
    prefixes += [target.parent.parent for target in _link_targets(Path(description.executable))]
    parts = []
    for prefix in prefixes:
        parts += [prefix / part for part in _PARTS if (prefix / part).exists()]
    return parts


def _relative_to_repo(path: Path, repo: Path, source: Path | None) -> Path | None:
    """Return the path relative to the repo or to its copy, or None if it is in neither."""
    real = path.resolve()
    for root in (repo, source):
        if root is not None and real.is_relative_to(root):
            return real.relative_to(root)
    return None


def _package_names(path: Path) -> list[str]:
    if not path.is_dir():
        return []
    return sorted(name for name in os.listdir(path) if name != "__pycache__")


def _is_orch(path: Path) -> bool:
    """Return whether this is a folder of orch's own checkout, which an editable install puts on the path."""
    checkout = Path(__file__).parents[2]
    return path in (checkout, checkout / "probes", checkout / "world_kinds")


def _link_targets(path: Path) -> Iterator[Path]:
    """Yield the real path, and then every step of the chain of links that leads to it."""
    yield path.resolve()
    while path.is_symlink():
        path = Path(os.path.normpath(path.parent / path.readlink()))
        yield path
