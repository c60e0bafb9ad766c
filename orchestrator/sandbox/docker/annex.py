"""The plugin API's `Annex`: where the repo's own services run, beside a sandbox.

The annex is a slot's second container. It has no network and runs only the supervisor. The services' containers join
its network namespace, so they reach each other on loopback, and orch reaches them through the annex's link.
"""

import socket
import tarfile
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import IO, Any

from orchestrator.errors import WorldUnavailable
from orchestrator.plugin.annex import Launch

from ..channel import Channel
from ..clock import container_archive, for_image
from ..janitor import Janitor
from ..link import Link
from .engine import LABELS, Engine, failing_as, remove_volume


class Guest:
    """The container of one service."""

    def __init__(self, engine: Engine, name: str, image: str) -> None:
        self._engine = engine
        self._name = name
        self._image = image

    @property
    def exit_status(self) -> int | None:
        with failing_as("a service's container cannot be inspected"), self._engine.api() as api:
            state = api.inspect_container(self._name)["State"]
        if state["Running"]:
            return None
        return int(state["ExitCode"])

    def log(self) -> str:
        return self._engine.log(self._name, 40)[-4000:]

    def healthy(self, test: Sequence[str] | None, seconds: float) -> bool:
        """Run a health check once, by default the image's own. A service without one counts as healthy."""
        deadline = time.monotonic() + seconds
        with suppress(WorldUnavailable), failing_as("it has stopped"), self._engine.api() as api:
            if not test:
                healthcheck = api.inspect_image(self._image)["Config"].get("Healthcheck") or {}
                test = healthcheck.get("Test")
            if not test or test[0] == "NONE":
                return True
            form, *command = test
            if form == "CMD-SHELL":
                command = ["/bin/sh", "-c", *command]
            process = api.exec_create(self._name, command)
            api.exec_start(process, detach=True)
            return _succeeds_by(api, process, deadline)
        return False


def _succeeds_by(api: Any, process: Any, deadline: float) -> bool:
    while True:
        status = api.exec_inspect(process)["ExitCode"]
        if status is not None or time.monotonic() >= deadline:
            return bool(status == 0)
        time.sleep(0.05)


class Annex:
    """One lease's use of the annex. Closing removes every container, volume and listener that the lease made."""

    def __init__(
        self,
        link: Link,
        engine: Engine,
        janitor: Janitor,
        settings: Mapping[str, Any],
        routes: Mapping[int, Callable[[Channel], None]],
    ) -> None:
        self._link = link
        self._engine = engine
        self._janitor = janitor
        self._settings = settings
        self._routes = routes
        self._volumes: dict[str | Path, str] = {}
        self._offset: timedelta | None = None
        self._on_the_clock: list[str] = []
        self._stack = ExitStack()
        self._stack.callback(self._reset)

    def _reset(self) -> None:
        self._on_the_clock.clear()
        self._link.routes.clear()
        self._link.request("reset", keep=[])
        self._link.drain()

    def close(self) -> None:
        self._stack.close()

    def expose(self, port: int, route: int) -> None:
        name = uuid.uuid4().hex
        self._link.routes[name] = self._routes[route]
        self._link.request("listen", route=name, port=port)

    def connect(self, port: int) -> socket.socket:
        return self._link.connect(port)

    def set_clock(self, offset: timedelta) -> None:
        self._offset = offset
        with failing_as("a service's clock cannot be set"), self._engine.api() as api:
            for name in self._on_the_clock:
                api.put_archive(name, "/", container_archive(offset=offset))

    def _volume(self, api: Any, key: str | Path) -> str:
        """Return the engine's name for a named volume or a copied folder, and create the volume on first use."""
        if key not in self._volumes:
            name = f"orch-{uuid.uuid4().hex[:16]}"
            engine = self._engine
            self._stack.enter_context(
                self._janitor.own(remove_volume, host=engine.host, api_version=engine.api_version, name=name)
            )
            api.create_volume(name, labels=LABELS)
            self._volumes[key] = name
        return self._volumes[key]

    def run(self, launch: Launch) -> Guest:
        from docker.types import Mount

        not_yet_copied = {target: source for target, source in launch.copies.items() if source not in self._volumes}
        folders = {target: source for target, source in launch.copies.items() if source.is_dir()}
        with failing_as(f"the container of {launch.image} did not start"), self._engine.api() as api:
            library = None
            if self._offset is not None:
                library, env = for_image(api.inspect_image(launch.image), launch.env)
                launch = replace(launch, env=env)
            mounts = [Mount(target, self._volume(api, name)) for target, name in launch.volumes.items()]
            mounts += [Mount(target, self._volume(api, source), no_copy=True) for target, source in folders.items()]
            container = self._engine.container(self._janitor, lambda name: self._create(api, name, launch, mounts))
            name = self._stack.enter_context(container)
            if not_yet_copied:
                with _archive(not_yet_copied, [*launch.volumes, *launch.copies]) as archive:
                    api.put_archive(name, "/", archive)
            if library:
                api.put_archive(name, "/", container_archive(library, self._offset))
                self._on_the_clock.append(name)
            api.start(name)
        return Guest(self._engine, name, launch.image)

    def _create(self, api: Any, name: str, launch: Launch, mounts: list[Any]) -> None:
        entrypoint = None
        if launch.entrypoint is not None:
            entrypoint = list(launch.entrypoint) or [""]  # this is how the engine is told to use no entrypoint
        api.create_container(
            launch.image,
            name=name,
            entrypoint=entrypoint,
            command=None if launch.command is None else list(launch.command),
            environment=dict(launch.env),
            user=launch.user,
            working_dir=launch.workdir,
            labels=LABELS,
            healthcheck={"test": ["NONE"]},
            use_config_proxy=False,
            host_config=api.create_host_config(
                mounts=mounts,
                tmpfs=dict.fromkeys(launch.scratch, "exec,mode=1777"),
                cap_drop=["NET_RAW", "MKNOD"],
                security_opt=["no-new-privileges"],
                log_config={"type": "json-file", "config": {"max-size": "10m"}},
                **self._settings,
            ),
        )


@contextmanager
def _archive(copies: Mapping[str, Path], mounted: Sequence[str]) -> Iterator[IO[bytes]]:
    """Pack files for a container. They are open to every user, as the image decides who the service runs as."""

    def open_to_all(target: str, member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        path = f"/{member.name}"
        if path != target and path in mounted:
            return None  # another mount covers it
        member.uid = member.gid = 0
        member.mode = 0o777 if member.mode & 0o100 else 0o666
        return member

    with tempfile.TemporaryFile() as file:
        with closing(tarfile.open(fileobj=file, mode="w")) as archive:
            for target, source in sorted(copies.items()):
                archive.add(source, target.lstrip("/"), filter=partial(open_to_all, target))
        file.seek(0)
        yield file
