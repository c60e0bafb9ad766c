"""Finds the engine, and makes containers on it that cannot outlive orch."""

import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from orchestrator.errors import OrchError, WorldUnavailable

from ..janitor import Janitor

LABELS = {"orch.sandbox": "1"}
API_TIMEOUT = 120
_PING_TIMEOUT = 4  # seconds that an engine has to show that it is there
_DEFAULT_HOST = "unix:///var/run/docker.sock"
_ABILITIES = {"limits.memory": "MemoryLimit", "limits.cpus": "CpuCfsQuota", "limits.processes": "PidsLimit"}


@dataclass(frozen=True)
class Engine:
    """A Docker engine that has answered."""

    host: str
    api_version: str
    version: str
    cpus: int
    unenforced: Sequence[str]
    """The limits that its kernel or its rights do not let it set."""

    def api(self) -> AbstractContextManager[Any]:
        """Open a client, for use by one thread."""
        return closing(_client(self.host, self.api_version, API_TIMEOUT))

    @contextmanager
    def container(self, janitor: Janitor, create: Callable[[str], object]) -> Iterator[str]:
        """Have `create` make a container with the name that it is given. Leaving the block removes the container."""
        name = f"orch-{uuid.uuid4().hex[:16]}"
        with janitor.own(remove_container, host=self.host, api_version=self.api_version, name=name):
            # On a thread that Ctrl-C has to wait for, or the engine could make the container after its removal.
            with failing_as("a container did not start"), ThreadPoolExecutor(1) as pool:
                pool.submit(create, name).result()
            yield name

    def log(self, container: str, lines: int) -> str:
        """Return a container's last lines of output, or the reason why they cannot be read."""
        try:
            with failing_as("its log cannot be read"), self.api() as api:
                return str(api.logs(container, tail=lines).decode(errors="replace").strip())
        except WorldUnavailable as error:
            return str(error)


def client_environment(host: str) -> dict[str, str]:
    return {**os.environ, "DOCKER_HOST": host}


def _client(host: str, api_version: str, timeout: int) -> Any:
    import docker

    return docker.from_env(environment=client_environment(host), version=api_version, timeout=timeout).api


@contextmanager
def failing_as(what: str) -> Iterator[None]:
    """Turn the client's errors into a `WorldUnavailable` whose message starts with `what`."""
    from docker.errors import DockerException

    try:
        yield
    except (DockerException, OSError) as error:
        raise WorldUnavailable(f"{what}: {explain(error)}") from None


def explain(error: BaseException) -> str:
    """Return the engine's own words, or else the root of the client's nested exceptions."""
    while True:
        explanation = getattr(error, "explanation", None)
        if explanation:
            return str(explanation)
        cause = error.__cause__ or error.__context__
        if cause is None:
            return str(getattr(error, "strerror", None) or error)
        error = cause


def _host() -> str:
    """Return the address that `docker` would use. Docker Desktop, Colima and rootless engines each set a context."""
    from docker.context import ContextAPI

    host = os.environ.get("DOCKER_HOST")
    if host:
        return host
    with suppress(Exception):  # whatever is wrong with the configuration, the usual socket may still answer
        context = ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT") or None)
        if context and context.Name != "default" and context.Host:
            return str(context.Host)
    return _DEFAULT_HOST


def find_engine() -> Engine:
    """Return the user's engine, or raise `OrchError` with the reason why it cannot be used and the fix."""
    if not (find_spec("docker") and find_spec("testcontainers")):
        raise OrchError("orch's Docker support is not installed.\n  Add it:  pip install 'orch-sandbox[docker]'")
    from docker.errors import DockerException

    host = _host()
    if host.startswith("ssh:"):
        raise OrchError(f"orch cannot use an engine over SSH ({host}).\n  Set DOCKER_HOST to one on this machine.")
    try:
        with closing(_client(host, "auto", _PING_TIMEOUT)) as api:
            info = api.info()
            api_version = api.api_version
    except (DockerException, OSError) as error:
        reason = explain(error)
        fix = "Join the `docker` group" if "Permission denied" in reason else "Start Docker"
        raise OrchError(
            f"no Docker engine answers at {host} ({reason}).\n  {fix}, or set DOCKER_HOST to one that you can use."
        ) from None
    if info.get("OSType") != "linux":
        raise OrchError(f"the engine at {host} does not run Linux containers.\n  Switch it to Linux containers.")
    unenforced = [limit for limit, ability in _ABILITIES.items() if not info.get(ability, True)]
    return Engine(host, api_version, info["ServerVersion"], info["NCPU"], unenforced)


def remove_container(host: str, api_version: str, name: str) -> None:
    from docker.errors import APIError

    deadline = time.monotonic() + 20
    with closing(_client(host, api_version, 30)) as api:
        while True:
            try:
                api.remove_container(name, force=True, v=True)
                return
            except APIError as error:
                if error.status_code == 404:
                    return
                if error.status_code != 409 or time.monotonic() > deadline:  # 409: another removal is under way
                    raise
            time.sleep(0.1)


def remove_volume(host: str, api_version: str, name: str) -> None:
    from docker.errors import NotFound

    with closing(_client(host, api_version, 30)) as api, suppress(NotFound):
        api.remove_volume(name)
