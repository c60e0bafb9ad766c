"""Containers that kinds ask for, such as a database server."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

from orchestrator.errors import WorldUnavailable
from orchestrator.plugin.host import Container
from orchestrator.worker.clock import LIBRARY

from .clock import IN_CONTAINER, container_archive, for_image
from .docker.attachment import Attachment
from .docker.engine import API_TIMEOUT, LABELS, Engine, client_environment, failing_as, find_engine
from .docker.pulling import obtain
from .janitor import Janitor

_LOOPBACK = "127.0.0.1"
_SETTINGS_LOCK = threading.Lock()


class _Server:
    """The plugin API's `Container`: a running server with one port published on loopback."""

    def __init__(self, engine: Engine, name: str, image: str, port: int) -> None:
        self._engine = engine
        self._name = name
        with failing_as(f"the container of {image} cannot be inspected"), engine.api() as api:
            bound = api.port(name, port)
        if not bound:
            raise WorldUnavailable(f"the container of {image} stopped as it started:\n{self.log()}")
        self.address = _LOOPBACK, int(bound[0]["HostPort"])

    def alive(self) -> bool:
        with suppress(WorldUnavailable), failing_as("no state"), self._engine.api() as api:
            return bool(api.inspect_container(self._name)["State"]["Running"])
        return False

    def log(self) -> str:
        return self._engine.log(self._name, 30)

    def set_clock(self, offset: timedelta) -> None:
        with failing_as("the container's clock cannot be set"), self._engine.api() as api:
            api.put_archive(self._name, "/", container_archive(offset=offset))

    def run(self, argv: Sequence[str], env: Mapping[str, str], stdin: Path | None, stdout: Path) -> str:
        """Run a command in the container. Return its error, or an empty string if it succeeded."""
        with failing_as(f"{argv[0]} could not be run in the container"), self._engine.api() as api:
            process = api.exec_create(self._name, list(argv), stdin=bool(stdin), environment=dict(env))
            with stdout.open("wb") as sink:
                source = stdin.open("rb") if stdin else None
                attachment = Attachment(api.exec_start(process, socket=True))
                try:
                    if source:
                        threading.Thread(target=_feed, args=(source, attachment), daemon=True).start()
                    sink.writelines(iter(attachment.read, b""))
                finally:
                    attachment.release()
            status = _exit_status(api, process)
        if status == 0:
            return ""
        return attachment.errors or f"{argv[0]} ended with status {status}"


def _feed(source: IO[bytes], attachment: Attachment) -> None:
    with source, suppress(OSError):  # a command that stops reading says why itself
        while data := source.read(1 << 18):
            attachment.write(data)
    attachment.end_input()


def _exit_status(api: Any, process: Any) -> int | None:
    """Wait for a command's exit status, which the engine may record a moment after the output has ended."""
    deadline = time.monotonic() + 10
    while True:
        state = api.exec_inspect(process)
        if not state["Running"]:
            return int(state["ExitCode"])
        if time.monotonic() >= deadline:
            return None
        time.sleep(0.02)


@contextmanager
def _without_ryuk() -> Iterator[None]:
    """Turn off Ryuk, the reaper of testcontainers, whose image would have to be pulled. The janitor does its job.

    The setting is put back afterwards, for the user's own tests.
    """
    from testcontainers.core.config import testcontainers_config as settings

    with _SETTINGS_LOCK:
        before = settings.ryuk_disabled
        settings.ryuk_disabled = True
        try:
            yield
        finally:
            settings.ryuk_disabled = before


@contextmanager
def server_container(
    janitor: Janitor,
    image: str,
    port: int,
    env: Mapping[str, str],
    command: Sequence[str],
    scratch: Sequence[str],
    clock: bool = False,
) -> Iterator[Container]:
    """Run a server in a container until the block ends. The folders in `scratch` are kept in memory."""
    engine = find_engine()
    if urlsplit(engine.host).hostname not in (None, "localhost", _LOOPBACK, "::1"):
        raise WorldUnavailable(
            f"the engine at {engine.host} is on another machine, where a port on loopback is out of reach. "
            "Use an engine on this one, or a server that is already running."
        )
    obtain(engine, image, lambda activity: None)
    library = None
    if clock:
        with failing_as(f"{image} cannot be inspected"), engine.api() as api:
            library, env = for_image(api.inspect_image(image), env)

    def create(name: str) -> None:
        from testcontainers.core.container import DockerContainer

        client = {"environment": client_environment(engine.host), "version": engine.api_version, "timeout": API_TIMEOUT}
        container: Any = DockerContainer(image, docker_client_kw=client)
        container.with_name(name).with_envs(**env).with_command(list(command) or None).with_kwargs(
            labels=dict(LABELS),
            network="bridge",
            security_opt=["no-new-privileges"],
            shm_size="1g",
            log_config={"type": "json-file", "config": {"max-size": "10m"}},
        )
        container.image = image  # without the prefix that testcontainers may be set to add
        container.ports[str(port)] = (_LOOPBACK, None)
        container.tmpfs.update(dict.fromkeys(scratch, "mode=1777"))
        if library:
            container.with_copy_into_container(library, f"{IN_CONTAINER}/{LIBRARY}", 0o755)
        try:
            with _without_ryuk():
                container.start()
        finally:
            container.get_docker_client().client.close()

    with engine.container(janitor, create) as name:
        yield _Server(engine, name, image, port)
