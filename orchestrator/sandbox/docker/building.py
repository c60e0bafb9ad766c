"""The agent's image: one that is ready, one with `runtime.install` added, or the repo's own Dockerfile."""

import json
import posixpath
import re
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from orchestrator.plugin.errors import BuildError, OrchError

from ..dependencies import Dependencies
from ..disk import file_digest, fingerprint, locked, user_cache
from ..janitor import Janitor, remove_folder
from ..needs import Needs
from . import packages
from .engine import LABELS, Engine, explain
from .inspection import Image, inspect_image
from .pulling import image_id, minor_version, obtain, python_image

BASE = "/orch"
_DOCKERFILE = Path(__file__).with_name("Dockerfile")  # a link to images/sandbox, which a wheel holds as a file
_EDITABLE = "orch.editable"
_SILENCE = 1800  # seconds that one step of a build may print nothing


def base_image(needs: Needs) -> str | None:
    """The image to start from. A Dockerfile names its own."""
    if needs.dockerfile:
        return None
    return needs.image or python_image(needs.dependencies.python if needs.dependencies else None)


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
    repo = needs.snapshot.repo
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

        def prepare(folder: Path) -> dict[str, Any]:
            needs.snapshot.extract(folder / "context")
            if not (folder / "context" / file).is_file():
                raise BuildError(f"{file} is not in the agent's copy of the repo. Take it out of runtime.exclude.")
            return {"dockerfile": file, "labels": LABELS}

        names = _starts_from((needs.snapshot.repo / file).read_text("utf-8-sig", errors="replace"))
        for name in names:
            obtain(self._engine, name, self._announce)
        bases = [image_id(self._engine, name) for name in names]
        return self._cached(fingerprint(file, needs.snapshot.digest, bases), file, prepare)

    def _with_packages(self, name: str, base: Image, dependencies: Dependencies) -> Image:
        if minor_version(dependencies.python) not in (None, base.python.minor):
            raise OrchError(
                f"runtime.python is {dependencies.python}, and the image {name} has {base.python.version}.\n"
                "  Name an image with that Python, in runtime.image or ORCH_PYTHON_IMAGE."
            )

        def prepare(folder: Path) -> dict[str, Any]:
            context = folder / "context"
            editable = packages.lay_out(
                dependencies, base.python, context / "environment", folder / "source", f"{BASE}/repo"
            )
            (context / "Dockerfile").write_bytes(_DOCKERFILE.read_bytes())
            labels = {**LABELS, _EDITABLE: json.dumps(editable)}
            return {"buildargs": {"BASE": base.id}, "labels": labels, "network_mode": "none"}

        recipe = file_digest(_DOCKERFILE), file_digest(Path(packages.__file__))
        key = fingerprint(base.id, dependencies.file, dependencies.fingerprint(), recipe)
        return self._cached(key, dependencies.file, prepare)

    def _cached(self, key: str, source: str, prepare: Callable[[Path], dict[str, Any]]) -> Image:
        """`prepare` fills `context` in the folder that it is given, and gives the options of the build."""
        tag = f"orch-agent:{key}"
        with locked(user_cache() / "images" / f"{key}.lock"):
            if not image_id(self._engine, tag):
                self._announce(f"building the agent's image from {source}")
                folder = Path(tempfile.gettempdir()).resolve() / f"orch-{uuid.uuid4().hex[:12]}"
                with self._janitor.own(remove_folder, path=str(folder)):
                    folder.mkdir(0o700)
                    self._build(source, path=str(folder / "context"), tag=tag, **prepare(folder))
        return inspect_image(self._engine, self._janitor, tag, f"the image built from {source}")

    def _build(self, source: str, **options: Any) -> None:
        if problem := build(self._engine, **options):
            raise BuildError(
                f"the agent's image did not build from {source}: {problem}\n"
                "  To use BuildKit, or files that the agent's copy leaves out, build it yourself and name it:\n"
                "    runtime: {image: NAME}"
            )


def build(engine: Engine, **options: Any) -> str:
    """What went wrong, or nothing. The engine gives up, and removes its container, when this connection closes."""
    from docker.errors import DockerException
    from urllib3.exceptions import HTTPError

    printed: deque[str] = deque(maxlen=40)
    problem = ""
    try:
        with engine.api() as api:
            for event in api.build(rm=True, forcerm=True, decode=True, timeout=_SILENCE, **options):
                printed.append(event.get("stream", ""))
                problem = problem or event.get("error", "")
    except (DockerException, HTTPError, OSError) as error:
        problem = explain(error)
    log = re.sub(r"\x1b\[[\d;]*m", "", "".join(printed)).strip()[-3000:]
    return problem and f"{problem}\n{log}"
