"""A slot's second container. It has no network, runs the supervisor, and lends its loopback to the repo's services."""

import socket
import tarfile
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from orchestrator.errors import WorldUnavailable
from orchestrator.plugin.annex import Launch

from ..channel import Channel
from ..janitor import Janitor
from ..link import Link
from .engine import LABELS, Engine, failing_as, remove_volume


class Guest:
    def __init__(self, engine: Engine, name: str, image: str) -> None:
        self._engine, self._name, self._image = engine, name, image

    @property
    def exit_status(self) -> int | None:
        with failing_as("a service's container cannot be inspected"), self._engine.api() as api:
            state = api.inspect_container(self._name)["State"]
        return None if state["Running"] else int(state["ExitCode"])

    def log(self) -> str:
        return self._engine.log(self._name, 40)[-4000:]

    def healthy(self, test: Sequence[str] | None, seconds: float) -> bool:
        end = time.monotonic() + seconds
        with suppress(WorldUnavailable), failing_as("it has stopped"), self._engine.api() as api:
            test = test or (api.inspect_image(self._image)["Config"].get("Healthcheck") or {}).get("Test")
            if not test or test[0] == "NONE":
                return True
            process = api.exec_create(self._name, ["/bin/sh", "-c"] * (test[0] == "CMD-SHELL") + list(test[1:]))
            api.exec_start(process, detach=True)
            while (status := api.exec_inspect(process)["ExitCode"]) is None and time.monotonic() < end:
                time.sleep(0.05)
            return bool(status == 0)
        return False


class Annex:
    """One lease's use of it. Closing removes every container, volume and listener that the lease made."""

    def __init__(
        self,
        link: Link,
        engine: Engine,
        janitor: Janitor,
        settings: Mapping[str, Any],
        routes: Mapping[int, Callable[[Channel], None]],
    ) -> None:
        self._link, self._engine, self._janitor, self._settings, self._routes = link, engine, janitor, settings, routes
        self._volumes: dict[str | Path, str] = {}
        self._stack = ExitStack()
        self._stack.callback(self._reset)

    def _reset(self) -> None:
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

    def _volume(self, api: Any, key: str | Path) -> str:
        if key not in self._volumes:
            name, engine = f"orch-{uuid.uuid4().hex[:16]}", self._engine
            self._stack.enter_context(
                self._janitor.own(remove_volume, host=engine.host, api_version=engine.api_version, name=name)
            )
            api.create_volume(name, labels=LABELS)
            self._volumes[key] = name
        return self._volumes[key]

    def run(self, launch: Launch) -> Guest:
        from docker.types import Mount

        fresh = {target: source for target, source in launch.copies.items() if source not in self._volumes}
        folders = {target: source for target, source in launch.copies.items() if source.is_dir()}
        with failing_as(f"the container of {launch.image} did not start"), self._engine.api() as api:
            mounts = [Mount(target, self._volume(api, name)) for target, name in launch.volumes.items()]
            mounts += [Mount(target, self._volume(api, source), no_copy=True) for target, source in folders.items()]
            name = self._stack.enter_context(
                self._engine.container(self._janitor, lambda name: self._create(api, name, launch, mounts))
            )
            if fresh:
                with _archive(fresh, [*launch.volumes, *launch.copies]) as archive:
                    api.put_archive(name, "/", archive)
            api.start(name)
        return Guest(self._engine, name, launch.image)

    def _create(self, api: Any, name: str, launch: Launch, mounts: list[Any]) -> None:
        api.create_container(
            launch.image,
            name=name,
            entrypoint=None if launch.entrypoint is None else list(launch.entrypoint) or [""],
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
def _archive(copies: Mapping[str, Path], mounted: Sequence[str]) -> Iterator[Any]:
    """Open to every user, as the image decides who the service runs as."""

    def opened(member: tarfile.TarInfo, target: str) -> tarfile.TarInfo | None:
        if f"/{member.name}" != target and f"/{member.name}" in mounted:
            return None  # another mount covers it
        member.uid = member.gid = 0
        member.mode = 0o777 if member.mode & 0o100 else 0o666
        return member

    with tempfile.TemporaryFile() as file:
        with closing(tarfile.open(fileobj=file, mode="w")) as archive:
            for target, source in sorted(copies.items()):
                archive.add(source, target.lstrip("/"), filter=lambda member, at=target: opened(member, at))  # type: ignore[misc]
        file.seek(0)
        yield file
