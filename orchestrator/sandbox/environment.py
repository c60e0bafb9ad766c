"""Builds the agent's environment from `runtime.install`, once per user."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import BuildError
from orchestrator.worker import tree

from .dependencies import Dependencies
from .disk import fingerprint, locked, user_cache
from .interpreter import Interpreter, inspect_interpreter


class InstallFailed(BuildError):
    """uv could not install the agent's dependencies."""


def run_uv(what: str, folder: Path, *args: str | Path) -> None:
    """Run uv in a folder, and raise `InstallFailed` with its output if it fails to install `what`."""
    from uv import find_uv_bin

    env = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    if "PIP_INDEX_URL" in env:
        env.setdefault("UV_DEFAULT_INDEX", env["PIP_INDEX_URL"])
    command = [find_uv_bin(), "--quiet", "--color", "never", *args]
    done = subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        output = done.stderr.decode(errors="replace").strip()[-3000:]
        raise InstallFailed(f"{what} did not install:\n{output}")


def install(dependencies: Dependencies, source: Path, *target: str | Path) -> None:
    """Install from a copy of the repo at `source`, as building a package writes beside its files."""
    file = dependencies.extract(source)
    if dependencies.is_locked:
        file = file.with_name("orch-locked.txt")
        run_uv(dependencies.file, file.parent, "export", "--frozen", "--no-emit-project", "--no-hashes", "-o", file)
    command = ["pip", "install", *target, "--requirement", file.name]
    if dependencies.as_of and not dependencies.is_locked:
        with suppress(BuildError):  # an index need not say when its files were published
            run_uv(dependencies.file, file.parent, *command, "--exclude-newer", f"{dependencies.as_of}T23:59:59Z")
            return
    run_uv(dependencies.file, file.parent, *command)


def _pyenv_python(version: str) -> Path | None:
    """Find this version among pyenv's. uv looks only on PATH, so it misses those that pyenv has not selected."""
    versions = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    matching = []
    for executable in versions.glob("*/bin/python"):
        installed_version = executable.parents[1].name
        if installed_version == version or installed_version.startswith(f"{version}."):
            matching.append(executable)
    return max(matching, default=None)


def environment(dependencies: Dependencies, announce: Callable[[str], None]) -> Interpreter:
    """Return the Python of a virtual environment with these dependencies, and build it unless it is cached."""
    python = dependencies.python or os.path.realpath(sys.executable)
    folder = user_cache() / "environments" / fingerprint(dependencies.fingerprint(), python)
    executable = folder / "venv/bin/python"
    with locked(folder.with_suffix(".lock")):
        if not ((folder / "ready").exists() and executable.exists()):
            announce(f"installing {dependencies.file}")
            tree.remove(str(folder))
            folder.mkdir()
            run_uv(
                dependencies.file, folder, "venv", "--no-project", "--python", _pyenv_python(python) or python, "venv"
            )
            install(dependencies, folder / "source", "--python", executable, "--compile-bytecode")
            dependencies.register_project(next(folder.glob("venv/lib/*/site-packages")))
            (folder / "ready").touch()
    return inspect_interpreter(str(executable), dependencies.repo_archive.repo, folder / "source")
