"""The testbed for agents in a sandbox: it starts the sandbox, builds the baseline, and gives leases on them."""

import json
import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from orchestrator.contract.fields import Limits
from orchestrator.contract.load import Contract
from orchestrator.contract.named_files import code_files
from orchestrator.contract.scope import Scope
from orchestrator.contract.secrets import secrets_of
from orchestrator.errors import BuildError, InputError, WorldUnavailable
from orchestrator.plugin.catalog import Catalog
from orchestrator.plugin.kinds import Kind
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.data import Row, Table
from orchestrator.records.instant import Instant
from orchestrator.registry import Registry
from orchestrator.sandbox.choose import choose_sandbox
from orchestrator.sandbox.dependencies import Dependencies
from orchestrator.sandbox.disk import fingerprint, state_folder, write_atomically
from orchestrator.sandbox.docker.services import Services
from orchestrator.sandbox.ignored_files import advice_on_ignored
from orchestrator.sandbox.janitor import Janitor
from orchestrator.sandbox.needs import Needs, Resources
from orchestrator.sandbox.repo_archive import RepoArchive

from .baseline import baseline, baseline_inputs, received_baseline
from .host import LocalHost
from .lease import Lease, Worlds
from .luck import Luck, seed_for
from .programs import AgentSetup, SandboxAccess
from .slot import Slot, SlotPool
from .testbed import SAMPLE_ROWS, Testbed
from .toolbox import Toolbox

T = TypeVar("T")


def _code_fingerprint(registry: Registry) -> str:
    """Fingerprint orch and its plugins. Versions alone would miss an edit to one that is installed in place."""
    stats = [path.stat() for files in registry.source_files().values() for path in files]
    return fingerprint(sorted(registry.providers.values()), [(stat.st_size, stat.st_mtime_ns) for stat in stats])


def _needs(contract: Contract, repo_archive: RepoArchive) -> Needs:
    runtime = contract.file.runtime
    limits = contract.file.limits
    worlds = contract.file.worlds.values()
    dependencies = None
    if runtime.install:
        dependencies = Dependencies(repo_archive, runtime.install, runtime.python, runtime.as_of)
    return Needs(
        repo_archive,
        dependencies,
        runtime.interpreter,
        runtime.image,
        runtime.dockerfile,
        Resources(limits.memory, limits.cpus, limits.processes),
        [image for world in worlds for image in world.kind.images(world.options)],
        [address for world in worlds for address in world.kind.addresses(world.options)],
    )


def _check_repo_copy(contract: Contract, repo_archive: RepoArchive, reporter: Reporter) -> None:
    if repo_archive.left_out:
        names = ", ".join(repo_archive.left_out[:5])
        reporter.note(f"Not in the agent's copy, being unreadable or links out of the repo: {names}")
    written_root = contract.file.runtime.root
    root = os.path.relpath((contract.repo / written_root).resolve(), contract.repo.resolve())
    if root != "." and root not in repo_archive.names:
        raise InputError(
            f"runtime.root: {written_root} is not in the agent's copy of the repo. Give a folder that "
            "neither runtime.exclude nor git ignores, and that is no virtual environment or link out of the repo."
        )


def _sample(lease: Lease, world: str) -> list[tuple[Table, list[Row]]]:
    store = lease.stores[world]
    return [(table, list(islice(store.rows(table.name), SAMPLE_ROWS))) for table in lease.world[world].tables()]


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
        runtime = contract.file.runtime
        limits = contract.file.limits
        janitor = stack.enter_context(closing(Janitor()))
        repo_archive = RepoArchive(contract.repo, hidden, runtime.exclude, contract.inputs, is_filtered=bool(frozen))
        stack.callback(repo_archive.close)
        _check_repo_copy(contract, repo_archive, reporter)
        self.repo_archive = repo_archive

        needs = _needs(contract, repo_archive)
        chosen = choose_sandbox(sandbox, needs, janitor, reporter, stack)
        self.sandbox = chosen.sandbox
        self._services = Services(needs, janitor, lambda activity: reporter.progress(activity, 0, 0))
        host = stack.enter_context(closing(LocalHost(self.sandbox.name, repo_archive, janitor, self._services)))
        self._pool = SlotPool(chosen, lambda running: Slot(running, repo_archive, runtime.root, limits.build_time))
        stack.callback(self._pool.close)

        kinds = {name: contract.file.worlds[name].make(name, host) for name in contract.order}
        self.clock_obstacle = self._find_clock_obstacle(kinds)
        self.require_clock(contract.clock.demand)
        tooling = _code_fingerprint(contract.reading.registry), self.sandbox.identity, self.clock_obstacle
        built_from = fingerprint(baseline_inputs(contract, kinds, repo_archive.digest), tooling)
        empty = Worlds(kinds, clock_can_be_set=not self.clock_obstacle)
        if frozen:
            self.worlds = received_baseline(contract, frozen, empty)
        else:
            try:
                self.worlds = stack.enter_context(baseline(contract, built_from, empty, self._building))
            except BuildError as error:
                raise BuildError(f"{error}\n{self.advice_on_ignored(str(error), broadly=True)}".rstrip()) from None
        if not self.clock_obstacle:
            self.instant = Instant(contract.clock.instant.now, self.worlds.built)
        self.fingerprint = fingerprint(
            built_from, self.worlds.built, repo_archive.digest, contract.file_env, self.sandbox.isolation
        )

    def _find_clock_obstacle(self, kinds: Mapping[str, Kind[Any]]) -> str:
        if not self._pool.follows_clock():
            return (
                f"the {self.sandbox.name} sandbox did not load orch's clock library, which needs Linux on x86-64 or "
                "ARM64 and a Python that is no static binary"
            )
        for name, kind in kinds.items():
            obstacle = kind.clock_obstacle()
            if obstacle:
                return f"the world {name} cannot follow it: {obstacle}"
        return ""

    def _building(self, worlds: Worlds) -> AbstractContextManager[Lease]:
        self.reporter.progress("building the worlds", 0, 0)
        return self._lease(
            worlds, self.contract.build_scope, self.contract.file.limits, None, Luck(seed_for("baseline"))
        )

    def lease(
        self,
        scope: Scope | None = None,
        limits: Limits | None = None,
        agent_setup: AgentSetup | None = None,
        luck: Luck | None = None,
        passed_variables: Mapping[str, str] = {},
    ) -> AbstractContextManager[Lease]:
        scope = scope or self.contract.reading.scope
        limits = limits or self.contract.file.limits
        return self._lease(self.worlds, scope, limits, agent_setup, luck or Luck(seed_for("lease")), passed_variables)

    @contextmanager
    def _lease(
        self,
        worlds: Worlds,
        scope: Scope,
        limits: Limits,
        agent_setup: AgentSetup | None,
        luck: Luck,
        passed_variables: Mapping[str, str] = {},
    ) -> Iterator[Lease]:
        slot = self._pool.take()
        stack = ExitStack()
        is_reusable = False
        try:
            shares_the_disk = self.sandbox.isolation != "container"
            access = SandboxAccess(slot, self._services, agent_setup, shares_the_disk, luck, passed_variables)
            lease = Lease(self.contract, worlds, scope, limits, access, self._stopping)
            lease.open(stack)
            yield lease
            is_reusable = True
        finally:
            try:
                stack.close()
            except (WorldUnavailable, OSError):  # what the lease found still stands; its slot is not used again
                is_reusable = False
            finally:
                self._pool.give_back(slot, is_reusable)

    def cached(self, name: str, inputs: object, compute: Callable[[], T], worth_keeping: Callable[[T], bool]) -> T:
        path = state_folder(self.contract.repo) / "cache" / f"{name}.json"
        key = fingerprint(self.fingerprint, inputs)
        secrets = secrets_of(self.contract)
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(path.read_text("utf-8"))
            if stored["fingerprint"] == key:
                value: T = secrets.reveal(stored["value"])
                return value
        value = compute()
        if worth_keeping(value):
            write_atomically(path, json.dumps({"version": 1, "fingerprint": key, "value": secrets.conceal(value)}))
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
                return Catalog({world: _sample(lease, world) for world in lease.stores}, lease.scope.now)

        return self.once("catalog", sample)

    def inputs(self, is_shard: bool) -> dict[str, str]:
        inputs = {"files": self.repo_archive.digest[:24]}
        if is_shard:  # shards may rightly differ in other files, such as each other's reports
            modules = sorted(Path(name) for name in self.repo_archive.names if name.endswith(".py"))
            inputs["code"] = fingerprint([sha256(self.repo_archive.read(str(path))).hexdigest() for path in modules])
        return inputs

    def agents_files(self) -> Collection[str]:
        return self.repo_archive.names

    def advice_on_ignored(self, failure: str, broadly: bool = False) -> str:
        advice = advice_on_ignored(failure, self.repo_archive.ignored)
        if advice or not broadly or not self.repo_archive.ignored:
            return advice
        # Code may pass over a missing file, or create an empty one, and fail later in other words.
        code = [self.contract.inputs.read(path).decode(errors="replace") for path in code_files(self.contract)]
        return advice_on_ignored("\n".join([str(self.contract.raw.get("worlds")), *code]), self.repo_archive.ignored)

    def warn_of_side_effects(self) -> None:
        """There are none."""

    def break_off(self) -> None:
        self._stopping.set()
        self._pool.stop()
