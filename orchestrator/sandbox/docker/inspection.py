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
from .engine import LABELS, PATIENCE, Engine, failing_as

NOBODY = 65534
_ASK = """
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
    executable: str
    binary: str
    version: str
    machine: str
    glibc: str | None
    paths: Sequence[str]

    @property
    def minor(self) -> str:
        return ".".join(self.version.split(".")[:2])


@dataclass(frozen=True)
class Image:
    id: str
    python: Python
    env: Mapping[str, str]
    labels: Mapping[str, str]
    workdir: str
    volumes: Sequence[str]


def create_confined(api: Any, name: str, image: str, argv: Sequence[str], env: Mapping[str, str], **host: Any) -> None:
    """The confinement of everything that runs from the agent's image. Its input closes with the first attachment."""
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
    with failing_as(f"{shown} cannot be inspected"), engine.api() as api:
        found = api.inspect_image(image)
    record = user_cache() / "images" / f"{fingerprint(found['Id'], _ASK)}.json"
    python = None
    with suppress(OSError, ValueError, TypeError):
        python = Python(**json.loads(record.read_text("utf-8")))
    if not python:
        python = _find_python(engine, janitor, found["Id"], shown)
        write_atomically(record, json.dumps(vars(python)))
    if int(python.minor.replace(".", "")) < 39:
        raise BuildError(f"{shown} has Python {python.version}, and an agent needs 3.9 or later")
    config = found.get("Config") or {}
    env = dict(entry.split("=", 1) for entry in config.get("Env") or [] if "=" in entry)
    labels, volumes = config.get("Labels") or {}, list(config.get("Volumes") or {})
    return Image(found["Id"], python, env, labels, config.get("WorkingDir") or "/", volumes)


def _find_python(engine: Engine, janitor: Janitor, image: str, shown: str) -> Python:
    problems = []
    for command in ("python3", "python"):
        try:
            return _ask(engine, janitor, image, command)
        except WorldUnavailable as error:
            problems.append(str(error))
    raise BuildError(
        f"{shown} has no Python on its PATH that a user other than root can run.\n"
        f"  Install Python 3.9 or later in it, outside /root.\n    {problems[0]}"
    )


def _ask(engine: Engine, janitor: Janitor, image: str, command: str) -> Python:
    with (
        engine.api() as api,
        engine.container(janitor, lambda name: create_confined(api, name, image, [command, "-c", _ASK], {})) as name,
        failing_as(command),
    ):
        attachment = attach(api, name)
        try:
            api.start(name)
            api.wait(name, timeout=PATIENCE)
            return Python(**json.loads(b"".join(iter(attachment.read, b"")).splitlines()[-1]))
        except (ValueError, IndexError, TypeError):
            raise WorldUnavailable(f"{command}: {attachment.errors or 'it gave no answer'}") from None
        finally:
            attachment.release()
