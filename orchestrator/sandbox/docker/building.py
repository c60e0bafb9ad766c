"""The agent's image: one that is ready, one with `runtime.install` added, or the repo's own Dockerfile."""

import json
import os
import posixpath
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping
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
    """The image to start from. A Dockerfile names its own."""
    if needs.dockerfile:
        return None
    return needs.image or python_image(needs.dependencies.python if needs.dependencies else None)


def read_build_file(path: Path, context: Path) -> str:
    """A Dockerfile or a `.dockerignore`. Errors name it from the context, which may be a temporary copy."""
    try:
        return read_text(path, MAX_BYTES)
    except InputError as error:
        raise InputError(str(error).replace(str(path), os.path.relpath(path, context))) from None


def _starts_from(dockerfile: str) -> list[str]:
    """The images that it names outright. One behind a variable or a `--platform` is left to the engine."""
    flags = re.MULTILINE | re.IGNORECASE
    stages = {name.lower() for name in re.findall(r"^\s*FROM\s.*\sAS\s+(\S+)", dockerfile, flags)} | {"scratch"}
    names = re.findall(r"^\s*FROM +(\w[\w./:@-]*)(?: +AS +\S+)?\s*$", dockerfile, flags)
    return [name for name in names if name.lower() not in stages]


def named_bases(dockerfile: str, args: Mapping[str, str]) -> list[str]:
    """The images that it starts from, given its build arguments."""
    declared = re.findall(r"""^\s*ARG\s+(\w+)(?:=["']?([^\s"']*))?""", dockerfile, re.MULTILINE | re.IGNORECASE)
    values = {name: args.get(name, default) for name, default in reversed(declared)}
    return _starts_from(re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda m: values.get(m[1] or m[2]) or m[0], dockerfile))


def import_paths(needs: Needs, image: Image) -> list[str]:
    """Folders of the repo that the image may hold a copy of. The agent must import them from the fresh one."""
    repo = needs.repo_archive.repo
    if needs.dependencies:
        return [*needs.dependencies.import_paths(), *json.loads(image.labels.get(_EDITABLE, "[]"))]
    if not (needs.image or needs.dockerfile):
        return []
    homes = dict.fromkeys([posixpath.dirname(needs.dockerfile or ""), ""])
    copied = [posixpath.relpath(path, image.workdir) for path in image.python.paths if not path.endswith("-packages")]
    folders = [posixpath.join(home, path) for home in homes for path in copied if not path.startswith("..")]
    for home in homes:
        if any((repo / home / name).exists() for name in ("pyproject.toml", "setup.py")):
            folders += [home, posixpath.join(home, "src")]
    return [folder for folder in folders if (repo / folder).is_dir()]


class Builder:
    def __init__(self, engine: Engine, janitor: Janitor, announce: Callable[[str], None]) -> None:
        self._engine = engine
        self._janitor = janitor
        self._announce = announce

    def agent_image(self, needs: Needs) -> Image:
        if not (name := base_image(needs)):
            return self._from_dockerfile(needs)
        base = inspect_image(self._engine, self._janitor, name, f"the image {name}")
        return self._with_packages(name, base, needs.dependencies) if needs.dependencies else base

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
            labels = {**LABELS, _EDITABLE: json.dumps(editable)}
            text = _DOCKERFILE.read_text("utf-8")
            return {"dockerfile": text, "buildargs": {"BASE": base.id}, "labels": labels, "network_mode": "none"}

        recipe = file_digest(_DOCKERFILE), file_digest(Path(packages.__file__))
        key = fingerprint(base.id, dependencies.file, dependencies.fingerprint(), recipe)
        return self._cached(key, dependencies.file, prepare)

    def _cached(self, key: str, source: str, prepare: Callable[[Path], dict[str, Any]]) -> Image:
        """`prepare` fills `context` in the folder that it is given, and gives the options of the build."""
        tag = f"orch-agent:{key}"
        with locked(user_cache() / "images" / f"{key}.lock"):
            if not image_id(self._engine, tag):
                self._announce(f"building the agent's image from {source}")
                with self._janitor.folder() as folder:
                    self._build(source, context=folder / "context", tag=tag, **prepare(folder))
        return inspect_image(self._engine, self._janitor, tag, f"the image built from {source}")

    def _build(self, source: str, **options: Any) -> None:
        if problem := build(self._engine, **options):
            raise BuildError(
                f"the agent's image did not build from {source}: {problem}\n"
                "  To use BuildKit, or files that the agent's copy leaves out, build it yourself and name it:\n"
                "    runtime: {image: NAME}"
            )


@contextmanager
def _packed(context: Path, dockerfile: str) -> Iterator[IO[bytes]]:
    """The Dockerfile goes in as text, since the engine reads only UTF-8 and the context may not be ours to change."""
    from docker.utils import tar

    ignore = context / ".dockerignore"
    lines = map(str.strip, read_build_file(ignore, context).splitlines()) if ignore.is_file() else ()
    patterns = [line for line in lines if line and not line.startswith("#")]
    with tempfile.TemporaryFile() as file:
        tar(context, patterns, (_SENT_AS, dockerfile), file)
        yield file


def build(engine: Engine, context: Path, dockerfile: str, **options: Any) -> str:
    """What went wrong, or nothing. The engine gives up, and removes its container, when this connection closes."""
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
    log = re.sub(r"\x1b\[[\d;]*m", "", "".join(printed)).strip()[-3000:]
    return problem and f"{problem}\n{log}"
