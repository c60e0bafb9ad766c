"""The caller's side of Dask: the scheduler, and requests to the runner on one worker."""

import asyncio
import operator
import pickle
import pkgutil
import re
import uuid
from collections.abc import Collection, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, TypeVar

from orchestrator.errors import InputError, OrchError

from . import relay
from .messages import WorkerLost, WorkerUnfit

T = TypeVar("T")
_ADDRESS_ADVICE = "Give the address that `dask scheduler` prints, such as tcp://HOST:8786 or tls://HOST:8786."
_CLEANUP_TIMEOUT = 20


class Scheduler:
    """One run's connection to a Dask scheduler."""

    def __init__(self, address: str) -> None:
        try:
            import dask.config
            import dask.utils
            import distributed  # noqa: F401  Importing it adds its defaults to Dask's configuration.
        except ImportError:
            raise OrchError("--scheduler needs Dask. Install it:  pip install 'orch-sandbox[dask]'") from None
        self.address = address
        self.run_key = f"orch-{uuid.uuid4().hex}"
        """The prefix of the keys of this run's runners."""
        self.timeout: float = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        _check_address(address)
        self.client = _connect(address)

    def workers(self) -> dict[str, int]:
        """Return the number of threads of each worker, by its address."""
        try:
            return dict(self.client.nthreads(callback_timeout=self.timeout))
        except Exception:
            raise OrchError(
                f"the Dask scheduler at {self.address} has stopped answering. When it is back, go on with --resume."
            ) from None

    def begin(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run a coroutine on the client's event loop."""
        return asyncio.run_coroutine_threadsafe(work, self.client.loop.asyncio_loop)

    def stop_runners(self, workers: Collection[str]) -> None:
        """Wait for these workers to clean up. One that cannot be told cleans up when the connection closes."""
        if self.client.status != "running":
            return
        with suppress(Exception):
            present = [address for address in self.workers() if address in workers]
            if present:
                self.client.run(
                    relay.stop_runners,
                    self.run_key,
                    workers=present,
                    on_error="ignore",
                    callback_timeout=_CLEANUP_TIMEOUT,
                )

    def close(self) -> None:
        with suppress(Exception):
            self.client.close(timeout=5)


def _check_address(address: str) -> None:
    import distributed

    not_an_address = InputError(f"--scheduler: {address!r} is not an address. {_ADDRESS_ADVICE}")
    try:
        scheme, location = distributed.comm.parse_address(address)
        if scheme == "inproc" or not distributed.comm.parse_host_port(location)[0]:
            raise not_an_address
        distributed.comm.get_address_host(address)
    except ValueError:
        raise not_an_address from None
    if scheme == "tls" and not distributed.Security().tls_ca_file:
        raise InputError(
            f"--scheduler: {address} needs certificates, and Dask's configuration has none. Under "
            "distributed.comm.tls, set ca-file, client.cert and client.key."
        )


def _connect(address: str) -> Any:
    import distributed

    try:
        return distributed.Client(address, name="orch", set_as_default=False, direct_to_workers=False)
    except Exception as error:
        lines = re.sub(r"^in <.*?>: ", "", str(error.__cause__ or error)).splitlines()
        cause = lines[0] if lines else type(error).__name__
        raise OrchError(
            f"no Dask scheduler answers at {address}: {cause}\n  {_ADDRESS_ADVICE} With TLS, check the certificates."
        ) from None


class RunnerClient:
    """Sends requests to the runner on one worker.

    Each request is a Dask task that is made of the standard library alone, so the scheduler needs no orch.
    """

    def __init__(self, scheduler: Scheduler, address: str) -> None:
        self._client = scheduler.client
        self._address = address
        self._key = f"{scheduler.run_key}-{uuid.uuid4().hex}"
        self._relay_function: Any = None
        """The task whose result, on the worker, is the function `relay.forward`."""
        self._start_task: Any = None
        """The runner lives for as long as this task is held."""

    def _submit(self, key: str, *call: Any) -> Any:
        return self._client.submit(*call, key=key, pure=False, workers=[self._address], allow_other_workers=False)

    def _forward(self, task_key: str, verb: str, arguments: bytes) -> Any:
        # Dask takes an argument that equals a task's key for that task's result, so the key is passed as bytes.
        return self._submit(task_key, operator.call, self._relay_function, self._key.encode(), verb, arguments)

    async def start(self) -> None:
        """Start the runner."""
        name = f"{relay.__name__}:forward"
        self._relay_function = self._submit(f"orch-relay-{uuid.uuid4().hex}", pkgutil.resolve_name, name)
        self._start_task = self._forward(self._key, "start", b"")
        await _result(self._start_task)

    async def ask(self, verb: str, *arguments: object) -> Any:
        """Return the runner's answer, or raise `WorkerLost` or `WorkerUnfit`."""
        if self._start_task is None:
            raise WorkerLost("it was let go")
        task = self._forward(f"orch-{verb}-{uuid.uuid4().hex}", verb, pickle.dumps(arguments))
        try:
            return await _result(task)
        finally:
            task.release()

    def close(self) -> None:
        """Release the runner's tasks, which ends the runner."""
        tasks = [self._relay_function, self._start_task]
        self._start_task = None
        for task in tasks:
            if task is not None:
                task.release()


async def _result(task: Any) -> Any:
    from distributed import KilledWorker

    try:
        status, pickled = await task
    except (KilledWorker, CancelledError):
        raise WorkerLost("Dask lost it") from None
    except (ImportError, AttributeError) as error:
        raise WorkerUnfit(
            f"it has no orch, or another one ({error}). Install the same orch-sandbox[dask] on it."
        ) from None
    except Exception as error:
        raise WorkerUnfit(f"{type(error).__name__}: {error}") from None
    value = pickle.loads(pickled)
    if status == "lost":
        raise WorkerLost(value)
    if status != "ok":
        raise WorkerUnfit(value)
    return value
