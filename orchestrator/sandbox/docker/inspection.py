"""What an image holds: its Python, and the settings that the agent keeps."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.errors import BuildError, WorldUnavailable

from ..disk import fingerprint, user_cache, write_atomically
from ..janitor import Janitor
from .attachment import Attachment
from .engine import API_TIMEOUT, LABELS, Engine, failing_as

NOBODY = 65534
_DESCRIBE = """
import json, os, platform, sys
try:
    glibc = os.confstr("CS_GNU_LIBC_VERSION").split()[1]
except Exception:
    glibc = None
print(json.dumps({
    "executable": sys.executable, "binary": os.path.realpath(sys.executable), "version": platform.python_version(),
    "machine": platform.machine(), "glibc": glibc, "paths": [path for path in sys.path if path],
}))
"""


@dataclass(frozen=True)
class Python:
    """The Python in an image, as it describes itself."""

    executable: str
    binary: str
    """The executable with its links resolved."""
    version: str
    machine: str
    glibc: str | None
    paths: Sequence[str]

    @property
    def minor(self) -> str:
        """Return the version without its patch number, such as `3.12`."""
        return ".".join(self.version.split(".")[:2])


@dataclass(frozen=True)
class Image:
    """An image that has a usable Python."""

    id: str
    python: Python
    env: Mapping[str, str]
    labels: Mapping[str, str]
    workdir: str
    volumes: Sequence[str]


def create_confined(api: Any, name: str, image: str, argv: Sequence[str], env: Mapping[str, str], **host: Any) -> None:
    """Create a container with the confinement of everything that runs from the agent's image.

    Its standard input closes when the first attachment to it ends.
    """
    api.create_container(
        image,
        name=name,
        entrypoint=argv[:1],
        command=argv[1:],
        environment=dict(env),
        user=f"{NOBODY}:{NOBODY}",
        working_dir="/",
        hostname="localhost",
        stdin_open=True,
        labels=LABELS,
        healthcheck={"test": ["NONE"]},
        use_config_proxy=False,
        host_config=api.create_host_config(
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            init=False,
            log_config={"type": "none"},  # the stream holds data and keys, which must not reach the engine's disk
            **host,
        ),
    )


def attach(api: Any, name: str) -> Attachment:
    return Attachment(api.attach_socket(name, params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}))


def inspect_image(engine: Engine, janitor: Janitor, image: str, shown: str) -> Image:
    """Read an image's settings and find its Python. `shown` is how errors name the image."""
    with failing_as(f"{shown} cannot be inspected"), engine.api() as api:
        found = api.inspect_image(image)
    python = _cached_python(engine, janitor, found["Id"], shown)
    major, minor = python.minor.split(".")
    if (int(major), int(minor)) < (3, 9):
        raise BuildError(f"{shown} has Python {python.version}, and an agent needs 3.9 or later")
    config = found.get("Config") or {}
    variables = config.get("Env") or []
    return Image(
        id=found["Id"],
        python=python,
        env=dict(variable.split("=", 1) for variable in variables if "=" in variable),
        labels=config.get("Labels") or {},
        workdir=config.get("WorkingDir") or "/",
        volumes=list(config.get("Volumes") or {}),
    )


def _cached_python(engine: Engine, janitor: Janitor, image_id: str, shown: str) -> Python:
    """Finding an image's Python takes a container, so the answer is kept for later runs."""
    record = user_cache() / "images" / f"{fingerprint(image_id, _DESCRIBE)}.json"
    with suppress(OSError, ValueError, TypeError):
        return Python(**json.loads(record.read_text("utf-8")))
    python = _find_python(engine, janitor, image_id, shown)
    write_atomically(record, json.dumps(vars(python)))
    return python


def _find_python(engine: Engine, janitor: Janitor, image: str, shown: str) -> Python:
    problems = []
    for command in ("python3", "python"):
        try:
            return _describe_python(engine, janitor, image, command)
        except WorldUnavailable as error:
            problems.append(str(error))
    raise BuildError(
        f"{shown} has no Python on its PATH that a user other than root can run.\n"
        f"  Install Python 3.9 or later in it, outside /root.\n    {problems[0]}"
    )


def _describe_python(engine: Engine, janitor: Janitor, image: str, command: str) -> Python:
    with (
        engine.api() as api,
        engine.container(
            janitor, lambda name: create_confined(api, name, image, [command, "-c", _DESCRIBE], {})
        ) as name,
        failing_as(command),
    ):
        attachment = attach(api, name)
        try:
            api.start(name)
            api.wait(name, timeout=API_TIMEOUT)
            output = b"".join(iter(attachment.read, b""))
            return Python(**json.loads(output.splitlines()[-1]))
        except (ValueError, IndexError, TypeError):
            raise WorldUnavailable(f"{command}: {attachment.errors or 'it gave no answer'}") from None
        finally:
            attachment.release()
