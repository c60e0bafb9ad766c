"""The agent's image: one that is ready, one with `runtime.install` added, or the repo's own Dockerfile."""

import json
import os
import posixpath
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from orchestrator.errors import BuildError, InputError, OrchError
from orchestrator.formats.documents import MAX_BYTES
from orchestrator.formats.text import read_text

from ..dependencies import Dependencies
from ..disk import file_digest, fingerprint, locked, user_cache
from ..janitor import Janitor
from ..needs import Needs
from . import packages
from .engine import LABELS, Engine, explain
from .inspection import Image, inspect_image
from .pulling import image_id, minor_version, obtain, python_image

BASE = "/orch"
_DOCKERFILE = Path(__file__).with_name("Dockerfile")  # a link to images/sandbox, which a wheel holds as a file
_SENT_AS = ".orch.Dockerfile"
_EDITABLE = "orch.editable"
_SILENCE = 1800  # seconds that one step of a build may print nothing


def base_image(needs: Needs) -> str | None:
    """Return the image to start from, or None if a Dockerfile names its own."""
    if needs.dockerfile:
        return None
    if needs.image:
        return needs.image
    if needs.dependencies:
        return python_image(needs.dependencies.python)
    return python_image(None)


def read_build_file(path: Path, context: Path) -> str:
    """Read a Dockerfile or a `.dockerignore`. Errors name it from the context, which may be a temporary copy."""
    try:
        return read_text(path, MAX_BYTES)
    except InputError as error:
        raise InputError(str(error).replace(str(path), os.path.relpath(path, context))) from None


def _starts_from(dockerfile: str) -> list[str]:
    """Return the images that a Dockerfile names outright.

    An image behind a variable or a `--platform` is left to the engine.
    """
    flags = re.MULTILINE | re.IGNORECASE
    stages = {name.lower() for name in re.findall(r"^\s*FROM\s.*\sAS\s+(\S+)", dockerfile, flags)} | {"scratch"}
    names = re.findall(r"^\s*FROM +(\w[\w./:@-]*)(?: +AS +\S+)?\s*$", dockerfile, flags)
    return [name for name in names if name.lower() not in stages]


def named_bases(dockerfile: str, args: Mapping[str, str]) -> list[str]:
    """Return the images that a Dockerfile starts from, given its build arguments."""
    declared = re.findall(r"""^\s*ARG\s+(\w+)(?:=["']?([^\s"']*))?""", dockerfile, re.MULTILINE | re.IGNORECASE)
    values: dict[str, str] = {}
    for name, default in declared:
        values.setdefault(name, args.get(name, default))

    def substitute(variable: re.Match[str]) -> str:
        name = variable[1] or variable[2]
        return values.get(name) or variable[0]

    return _starts_from(re.sub(r"\$\{(\w+)\}|\$(\w+)", substitute, dockerfile))


def import_paths(needs: Needs, image: Image) -> list[str]:
    """Return the repo's folders that the image may hold a copy of. The agent must import them from the fresh copy."""
    if needs.dependencies:
        editable = json.loads(image.labels.get(_EDITABLE, "[]"))
        return [*needs.dependencies.import_paths(), *editable]
    if not (needs.image or needs.dockerfile):
        return []
    repo = needs.repo_archive.repo
    # The image's working directory may be a copy of the Dockerfile's folder, or of the whole repo.
    roots = dict.fromkeys([posixpath.dirname(needs.dockerfile or ""), ""])
    folders = []
    for root in roots:
        folders += [posixpath.join(root, path) for path in _import_paths_in_workdir(image)]
    for root in roots:
        if (repo / root / "pyproject.toml").exists() or (repo / root / "setup.py").exists():
            folders += [root, posixpath.join(root, "src")]
    return [folder for folder in folders if (repo / folder).is_dir()]


def _import_paths_in_workdir(image: Image) -> list[str]:
    """Return the image's import paths that lie in its working directory, relative to it."""
    relative = [posixpath.relpath(path, image.workdir) for path in image.python.paths if not path.endswith("-packages")]
    return [path for path in relative if not path.startswith("..")]


def _adding_environment(base: Image, labels: Mapping[str, str]) -> dict[str, Any]:
    """Return the options of a build that adds its context's `environment` to an image."""
    text = _DOCKERFILE.read_text("utf-8")
    return {"dockerfile": text, "buildargs": {"BASE": base.id}, "labels": labels, "network_mode": "none"}


def _recipe() -> object:
    return file_digest(_DOCKERFILE), file_digest(Path(packages.__file__))


class Builder:
    """Builds the agent's image, and keeps it on the engine under a tag that is made from its inputs."""

    def __init__(self, engine: Engine, janitor: Janitor, announce: Callable[[str], None]) -> None:
        self._engine = engine
        self._janitor = janitor
        self._announce = announce

    def agent_image(self, needs: Needs) -> Image:
        name = base_image(needs)
        if name is None:
            return self._from_dockerfile(needs)
        base = inspect_image(self._engine, self._janitor, name, f"the image {name}")
        if needs.dependencies:
            return self._with_packages(name, base, needs.dependencies)
        return base

    def with_pins(self, base: Image, pins: Sequence[str]) -> Image:
        """Return an image that has these packages as well."""

        def prepare(folder: Path) -> dict[str, Any]:
            packages.lay_out_pins(pins, base.python, folder / "context/environment")
            return _adding_environment(base, LABELS)

        return self._cached(fingerprint(base.id, pins, _recipe()), "the packages that the repo imports", prepare)

    def _from_dockerfile(self, needs: Needs) -> Image:
        file = needs.dockerfile
        assert file
        text = read_build_file(needs.repo_archive.repo / file, needs.repo_archive.repo)

        def prepare(folder: Path) -> dict[str, Any]:
            needs.repo_archive.extract(folder / "context")
            if not (folder / "context" / file).is_file():
                raise BuildError(f"{file} is not in the agent's copy of the repo. Take it out of runtime.exclude.")
            return {"dockerfile": text, "labels": LABELS}

        names = named_bases(text, {})
        for name in names:
            obtain(self._engine, name, self._announce)
        bases = [image_id(self._engine, name) for name in names]
        return self._cached(fingerprint(text, needs.repo_archive.digest, bases), file, prepare)

    def _with_packages(self, name: str, base: Image, dependencies: Dependencies) -> Image:
        if minor_version(dependencies.python) not in (None, base.python.minor):
            raise OrchError(
                f"runtime.python is {dependencies.python}, and the image {name} has {base.python.version}.\n"
                "  Name an image with that Python, in runtime.image or ORCH_PYTHON_IMAGE."
            )

        def prepare(folder: Path) -> dict[str, Any]:
            editable = packages.lay_out(
                dependencies, base.python, folder / "context/environment", folder / "source", f"{BASE}/repo"
            )
            return _adding_environment(base, {**LABELS, _EDITABLE: json.dumps(editable)})

        key = fingerprint(base.id, dependencies.file, dependencies.fingerprint(), _recipe())
        return self._cached(key, dependencies.file, prepare)

    def _cached(self, key: str, source: str, prepare: Callable[[Path], dict[str, Any]]) -> Image:
        """Return the image with this key, and build it if the engine lacks it.

        `prepare` fills `context` in the folder that it is given, and returns the options of the build.
        """
        tag = f"orch-agent:{key}"
        with locked(user_cache() / "images" / f"{key}.lock"):
            if not image_id(self._engine, tag):
                self._announce(f"building the agent's image from {source}")
                with self._janitor.folder() as folder:
                    self._build(source, context=folder / "context", tag=tag, **prepare(folder))
        return inspect_image(self._engine, self._janitor, tag, f"the image built from {source}")

    def _build(self, source: str, **options: Any) -> None:
        problem = build(self._engine, **options)
        if problem:
            raise BuildError(
                f"the agent's image did not build from {source}: {problem}\n"
                "  To use BuildKit, or files that the agent's copy leaves out, build it yourself and name it:\n"
                "    runtime: {image: NAME}"
            )


@contextmanager
def _packed(context: Path, dockerfile: str) -> Iterator[IO[bytes]]:
    """Pack a build's context.

    The Dockerfile goes in as text, since the engine reads only UTF-8 and the context may not be ours to change.
    """
    from docker.utils import tar

    ignore = context / ".dockerignore"
    patterns = []
    if ignore.is_file():
        lines = [line.strip() for line in read_build_file(ignore, context).splitlines()]
        patterns = [line for line in lines if line and not line.startswith("#")]
    with tempfile.TemporaryFile() as file:
        tar(context, patterns, (_SENT_AS, dockerfile), file)
        yield file


def build(engine: Engine, context: Path, dockerfile: str, **options: Any) -> str:
    """Build an image. Return the error with the end of the log, or an empty string if the build worked.

    The engine gives up, and removes its container, when this connection closes.
    """
    from docker.errors import DockerException
    from urllib3.exceptions import HTTPError

    printed: deque[str] = deque(maxlen=40)
    problem = ""
    try:
        with engine.api() as api, _packed(context, dockerfile) as archive:
            options |= {"fileobj": archive, "custom_context": True, "dockerfile": _SENT_AS}
            for event in api.build(rm=True, forcerm=True, decode=True, timeout=_SILENCE, **options):
                printed.append(event.get("stream", ""))
                problem = problem or event.get("error", "")
    except (DockerException, HTTPError, OSError) as error:
        problem = explain(error)
    if not problem:
        return ""
    log = re.sub(r"\x1b\[[\d;]*m", "", "".join(printed)).strip()[-3000:]
    return f"{problem}\n{log}"
