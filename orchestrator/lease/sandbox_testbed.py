"""A contract made real: its sandbox, its baseline, and leases on them."""

import json
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from orchestrator.contract.fields import Limits
from orchestrator.contract.load import Contract
from orchestrator.contract.scope import Scope
from orchestrator.errors import InputError, WorldUnavailable
from orchestrator.plugin.catalog import Catalog
from orchestrator.plugin.reporters import Reporter
from orchestrator.registry import Registry
from orchestrator.sandbox.choose import choose_sandbox
from orchestrator.sandbox.dependencies import Dependencies
from orchestrator.sandbox.disk import file_digest, fingerprint, state_folder, write_atomically
from orchestrator.sandbox.docker.services import Services
from orchestrator.sandbox.janitor import Janitor
from orchestrator.sandbox.needs import Needs, Resources
from orchestrator.sandbox.repo_archive import RepoArchive

from .baseline import baseline, baseline_inputs, received
from .host import Machine
from .lease import Lease, Worlds
from .programs import AgentSetup, SandboxAccess
from .slot import Slot, SlotPool
from .testbed import Testbed
from .toolbox import Toolbox

T = TypeVar("T")
SAMPLE_ROWS = 500


def _code_fingerprint(registry: Registry) -> str:
    """orch and its plugins. Versions alone would miss an edit to one that is installed in place."""
    packages = {"orchestrator", *(plugin.__module__.partition(".")[0] for plugin in registry.providers)}
    origins = [Path(file) for name in sorted(packages) if (file := getattr(sys.modules.get(name), "__file__", None))]
    files = [
        path for one in origins for path in (sorted(one.parent.rglob("*.py")) if one.stem == "__init__" else [one])
    ]
    files += [path for framework in registry.frameworks.values() for path in framework.inside]
    return fingerprint(
        sorted(registry.providers.values()), [(one.st_size, one.st_mtime_ns) for one in map(os.stat, files)]
    )


def _needs(contract: Contract, repo_archive: RepoArchive) -> Needs:
    runtime, limits, worlds = contract.file.runtime, contract.file.limits, contract.file.worlds.values()
    return Needs(
        repo_archive,
        Dependencies(repo_archive, runtime.install, runtime.python, runtime.as_of) if runtime.install else None,
        runtime.interpreter,
        runtime.image,
        runtime.dockerfile,
        Resources(limits.memory, limits.cpus, limits.processes),
        [image for world in worlds for image in world.kind.images(world.options)],
        [address for world in worlds for address in world.kind.addresses(world.options)],
    )


class SandboxTestbed(Testbed):
    """Everything that it starts is ended by the `stack` that it is given."""

    has_sandbox = True

    def __init__(
        self,
        stack: ExitStack,
        contract: Contract,
        hidden: Collection[Path],
        sandbox: str,
        jobs: int,
        reporter: Reporter,
        frozen: Path | None = None,
    ) -> None:
        """`frozen` is a baseline from another machine, to use instead of building one."""
        super().__init__(contract, jobs, reporter)
        self._stopping = threading.Event()
        runtime, limits = contract.file.runtime, contract.file.limits
        janitor = stack.enter_context(closing(Janitor()))
        repo_archive = stack.enter_context(closing(RepoArchive(contract.repo, hidden, runtime.exclude)))
        self.repo_archive = repo_archive
        if repo_archive.left_out:
            names = ", ".join(repo_archive.left_out[:5])
            reporter.note(f"Not in the agent's copy, being unreadable or links out of the repo: {names}")
        root = os.path.relpath((contract.repo / runtime.root).resolve(), contract.repo.resolve())
        if root != "." and root not in repo_archive.names:
            raise InputError(
                f"runtime.root: {runtime.root} is not in the agent's copy of the repo. Give a folder that "
                "runtime.exclude does not cover, and that is no virtual environment or link out of the repo."
            )
        needs = _needs(contract, repo_archive)
        chosen = choose_sandbox(sandbox, needs, janitor, reporter, stack)
        self.sandbox = chosen.sandbox
        self._services = Services(needs, janitor, lambda activity: reporter.progress(activity, 0, 0))
        machine = stack.enter_context(closing(Machine(self.sandbox.name, repo_archive, janitor, self._services)))
        self._pool = SlotPool(chosen, lambda running: Slot(running, repo_archive, runtime.root, limits.build_time))
        stack.callback(self._pool.close)

        kinds = {name: contract.file.worlds[name].make(name, machine) for name in contract.order}
        tooling = _code_fingerprint(contract.reading.registry), self.sandbox.identity
        built_from = fingerprint(baseline_inputs(contract, kinds, repo_archive.digest), tooling)
        worlds = received(frozen, kinds) if frozen else baseline(contract.repo, built_from, kinds, self._building)
        self.worlds = stack.enter_context(worlds)
        self.fingerprint = fingerprint(built_from, repo_archive.digest, contract.file_env, self.sandbox.isolation)

    def _building(self, worlds: Worlds) -> AbstractContextManager[Lease]:
        self.reporter.progress("building the worlds", 0, 0)
        return self._lease(worlds, self.contract.reading.scope, self.contract.file.limits, None)

    def lease(
        self, scope: Scope | None = None, limits: Limits | None = None, agent_setup: AgentSetup | None = None
    ) -> AbstractContextManager[Lease]:
        return self._lease(
            self.worlds, scope or self.contract.reading.scope, limits or self.contract.file.limits, agent_setup
        )

    @contextmanager
    def _lease(self, worlds: Worlds, scope: Scope, limits: Limits, agent_setup: AgentSetup | None) -> Iterator[Lease]:
        slot, stack, sound = self._pool.take(), ExitStack(), False
        try:
            access = SandboxAccess(slot, self._services, agent_setup, self.sandbox.isolation != "container")
            lease = Lease(self.contract, worlds, scope, limits, access, self._stopping)
            lease.open(stack)
            yield lease
            sound = True
        finally:
            try:
                stack.close()
            except (WorldUnavailable, OSError):  # what the lease found still stands; its slot is not used again
                sound = False
            finally:
                self._pool.give_back(slot, sound)

    def cached(self, name: str, inputs: object, compute: Callable[[], T], worth_keeping: Callable[[T], bool]) -> T:
        """A JSON value that later runs reuse, while `inputs` and all that this testbed was made from stay the same."""
        path = state_folder(self.contract.repo) / "cache" / f"{name}.json"
        key = fingerprint(self.fingerprint, inputs)
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(path.read_text("utf-8"))
            if stored["fingerprint"] == key:
                value: T = stored["value"]
                return value
        value = compute()
        if worth_keeping(value):
            write_atomically(path, json.dumps({"version": 1, "fingerprint": key, "value": value}))
        return value

    @property
    def toolbox(self) -> Toolbox:
        def inspect() -> dict[str, Any]:
            with self.lease() as lease:
                return asdict(Toolbox.inspect(lease))

        def all_reached(toolbox: dict[str, Any]) -> bool:
            return not any("unreachable" in tool for tool in toolbox["found"].values())

        inputs = [self.contract.raw.get(key) for key in ("runtime", "tools", "tool_defaults", "vars")]
        inputs.append(self.contract.agents_worlds)
        return self.once("toolbox", lambda: Toolbox(**self.cached("tools", inputs, inspect, all_reached)))

    @property
    def catalog(self) -> Catalog:
        def sample() -> Catalog:
            with self.lease() as lease:
                return Catalog(
                    {
                        name: [(t, list(islice(store.rows(t.name), SAMPLE_ROWS))) for t in lease.world[name].tables()]
                        for name, store in lease.stores.items()
                    }
                )

        return self.once("catalog", sample)

    def inputs(self, is_shard: bool) -> dict[str, str]:
        inputs = {"files": self.repo_archive.digest[:24]}
        if is_shard:  # shards may rightly differ in other files, such as each other's reports
            modules = sorted(self.contract.repo / name for name in self.repo_archive.names if name.endswith(".py"))
            inputs["code"] = fingerprint([file_digest(path) for path in modules if path.is_file()])
        return inputs

    def agents_files(self) -> Collection[str]:
        return self.repo_archive.names

    def warn_of_side_effects(self) -> None:
        """There are none."""

    def break_off(self) -> None:
        self._stopping.set()
        self._pool.stop()
