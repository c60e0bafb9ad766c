"""The caller's side of Dask: the scheduler, and requests to the station on one worker."""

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

from . import door
from .messages import Lost, Unfit

T = TypeVar("T")
_FORM = "Give the address that `dask scheduler` prints, such as tcp://HOST:8786 or tls://HOST:8786."
_LEAVING = 20


class Scheduler:
    def __init__(self, address: str) -> None:
        try:
            import dask.config
            import dask.utils
            import distributed
        except ImportError:
            raise OrchError("--scheduler needs Dask. Install it:  pip install 'orch-sandbox[dask]'") from None
        self.address, self.run = address, f"orch-{uuid.uuid4().hex}"
        self.patience: float = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        try:
            scheme, place = distributed.comm.parse_address(address)
            if scheme == "inproc" or not distributed.comm.parse_host_port(place)[0]:
                raise ValueError
            distributed.comm.get_address_host(address)
        except ValueError:
            raise InputError(f"--scheduler: {address!r} is not an address. {_FORM}") from None
        if scheme == "tls" and not distributed.Security().tls_ca_file:
            raise InputError(
                f"--scheduler: {address} needs certificates, and Dask's configuration has none. Under "
                "distributed.comm.tls, set ca-file, client.cert and client.key."
            )
        try:
            self.client: Any = distributed.Client(address, name="orch", set_as_default=False, direct_to_workers=False)
        except Exception as error:
            cause = re.sub(r"^in <.*?>: ", "", str(error.__cause__ or error)).splitlines() or [type(error).__name__]
            raise OrchError(
                f"no Dask scheduler answers at {address}: {cause[0]}\n  {_FORM} With TLS, check the certificates."
            ) from None

    def workers(self) -> dict[str, int]:
        """Each one's address, and how many threads it has."""
        try:
            return dict(self.client.nthreads(callback_timeout=self.patience))
        except Exception:
            raise OrchError(
                f"the Dask scheduler at {self.address} has stopped answering. When it is back, go on with --resume."
            ) from None

    def begin(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self.client.loop.asyncio_loop)

    def clear(self, workers: Collection[str]) -> None:
        """Waits for these workers to be clean. One that cannot be told cleans up when the connection closes."""
        with suppress(Exception):
            if present := [one for one in self.workers() if one in workers] if self.client.status == "running" else []:
                self.client.run(door.leave, self.run, workers=present, on_error="ignore", callback_timeout=_LEAVING)

    def close(self) -> None:
        with suppress(Exception):
            self.client.close(timeout=5)


class Line:
    """To the station on one worker. Tasks are made of the standard library alone, so a scheduler needs no orch."""

    def __init__(self, scheduler: Scheduler, address: str) -> None:
        self._client, self._address = scheduler.client, address
        self._key = f"{scheduler.run}-{uuid.uuid4().hex}"
        self._held: list[Any] = []

    def _submit(self, key: str, *call: Any) -> Any:
        """Dask takes an argument that equals a key for that task's result, which is why keys are passed as bytes."""
        return self._client.submit(*call, key=key, pure=False, workers=[self._address], allow_other_workers=False)

    async def start(self) -> None:
        self._held = [self._submit(f"orch-door-{uuid.uuid4().hex}", pkgutil.resolve_name, f"{door.__name__}:knock")]
        self._held.append(self._submit(self._key, operator.call, self._held[0], self._key.encode(), "start", b""))
        await _result(self._held[1])

    async def ask(self, verb: str, *arguments: object) -> Any:
        if not self._held:
            raise Lost("it was let go")
        name = f"orch-{verb}-{uuid.uuid4().hex}"
        task = self._submit(name, operator.call, self._held[0], self._key.encode(), verb, pickle.dumps(arguments))
        try:
            return await _result(task)
        finally:
            task.release()

    def drop(self) -> None:
        """This ends the station."""
        held, self._held = self._held, []
        for task in held:
            task.release()


async def _result(task: Any) -> Any:
    from distributed import KilledWorker

    try:
        status, pickled = await task
    except (KilledWorker, CancelledError):
        raise Lost("Dask lost it") from None
    except (ImportError, AttributeError) as error:
        raise Unfit(f"it has no orch, or another one ({error}). Install the same orch-sandbox[dask] on it.") from None
    except Exception as error:
        raise Unfit(f"{type(error).__name__}: {error}") from None
    value = pickle.loads(pickled)
    if status != "ok":
        raise (Lost if status == "lost" else Unfit)(value)
    return value
