"""The user's files, read and checked before anything is started."""

import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.contract.document import shown
from orchestrator.contract.load import load_contract
from orchestrator.contract.scenario import FOLDER, Scenario, load_scenarios, scenario_files
from orchestrator.errors import InputError
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.plugin.checks import Check
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.results import Report
from orchestrator.registry import installed
from orchestrator.sandbox.choose import sandbox_name
from orchestrator.wording import suggest

if TYPE_CHECKING:
    from orchestrator.external.visit import Connection


def _jobs(asked: int | None) -> int:
    return asked or min(os.cpu_count() or 1, 8)


class Workspace:
    def __init__(
        self, repo: str | os.PathLike[str], sandbox: str | None, now: datetime | None = None, text: str | None = None
    ) -> None:
        """`text` stands in for the contract's file."""
        self.repo = Path(repo).resolve()
        self._sandbox = sandbox_name(sandbox)
        self.contract = load_contract(self.repo, installed(), now or datetime.now(UTC), text)
        self._loaded: dict[str, list[Scenario]] = {}

    def _scenarios_in(self, name: str, path: Path) -> list[Scenario]:
        if name not in self._loaded:
            self._loaded[name] = load_scenarios(name, path, self.contract)
        return self._loaded[name]

    def scenarios(self, names: Sequence[str], tags: Sequence[str]) -> list[Scenario]:
        """A name can be a scenario, one of its cases, a folder, a glob, or the file's path."""
        files = scenario_files(self.repo)
        if not files:
            raise InputError(
                f"there are no scenarios in {shown(self.repo / FOLDER)}. The least is a file such as "
                f"{FOLDER}/first.yaml, with an `instruction` and a `solution`."
            )
        chosen: dict[str, Scenario] = {}
        for name in names or ["*"]:
            found = self._named(name, files)
            if not found:
                known = [*files, *(one.name for loaded in self._loaded.values() for one in loaded)]
                nested = [one for one in files if one.endswith(f"/{name}")]
                raise InputError(f"there is no scenario {name}. {suggest(nested[0] if nested else name, known)}")
            chosen |= {scenario.name: scenario for scenario in found}
        known_tags = {tag for scenario in chosen.values() for tag in scenario.tags}
        for tag in tags:
            if tag not in known_tags:
                raise InputError(f"no scenario has the tag {tag}. {suggest(tag, known_tags)}")
        return [scenario for scenario in chosen.values() if not tags or set(tags) & set(scenario.tags)]

    def scenarios_of(self, stored: Report, names: Collection[str]) -> list[Scenario]:
        """Those of a stored run. Their checks and solutions may have been edited, but not what the agent met."""
        now = {one.name: one for one in self.scenarios((), ())}
        for proof in (one for one in stored.scenarios if one.name in names):
            if proof.name not in now:
                raise InputError(f"the run {stored.run} has the scenario {proof.name}, which is gone. Bring it back.")
            if now[proof.name].task != proof.task:
                raise InputError(
                    f"{shown(now[proof.name].path)}: its instruction, user, setup, faults or others have changed since "
                    f"the run {stored.run}, so the agent never met this task. Run it again."
                )
        return [scenario for name, scenario in now.items() if name in names]

    def _named(self, wanted: str, files: dict[str, Path]) -> list[Scenario]:
        paths = {Path(wanted).resolve(), (self.repo / wanted).resolve()}
        found = []
        for name, path in files.items():
            whole = name == wanted or name.startswith(wanted.rstrip("/") + "/") or fnmatchcase(name, wanted)
            within = [one for one in (path, *path.parents) if one.is_relative_to(self.repo / FOLDER)]
            if whole or not paths.isdisjoint(within):
                found += self._scenarios_in(name, path)
            elif wanted.startswith(name + "["):
                pattern = wanted.replace("[", "[[]")  # these brackets are part of the name
                found += [one for one in self._scenarios_in(name, path) if fnmatchcase(one.name, pattern)]
        return found

    def agents(self, names: Sequence[str]) -> list[str]:
        known = self.contract.file.agents
        if not known:
            raise InputError("orch.yaml names no agent. Add one:\n    agents: {current: your_module:run}")
        for name in names:
            if name not in known:
                raise InputError(f"orch.yaml has no agent {name}. {suggest(name, known)}")
        return list(dict.fromkeys(names)) or [next(iter(known))]

    def _answers(self) -> set[Path]:
        """Files that give answers away, wherever they are. A scenario with a mistake is reported when it is used."""
        goals = [goal.preview for goal in self.contract.file.goals.values()]
        paths = [self.repo / FOLDER, self.repo / self.contract.file.model.recordings]
        paths += [*(path for goal in goals if isinstance(goal, Check) for path in goal.files())]
        with suppress(InputError):
            for name, file in scenario_files(self.repo).items():
                with suppress(InputError):
                    paths += [file, *(path for one in self._scenarios_in(name, file) for path in one.answer_files)]
        return {*paths, *(path.resolve() for path in paths)}

    def open(
        self, stack: ExitStack, reporter: Reporter, jobs: int | None = None, outputs: Sequence[Path] = ()
    ) -> SandboxTestbed:
        for problem in installed().problems:
            reporter.note(problem)
        hidden = self._answers() | {path.resolve() for path in outputs}
        return SandboxTestbed(stack, self.contract, hidden, self._sandbox, _jobs(jobs), reporter)

    def are_external(self, agents: Sequence[str]) -> bool:
        external = [name for name in agents if self.contract.file.agents[name].external]
        if external and (other := next((name for name in agents if name not in external), None)):
            raise InputError(
                f"{external[0]} is external and {other} runs in a sandbox, so they are not graded alike. "
                "Run each by itself. `orch compare` takes the two runs."
            )
        return bool(external)

    def connect(self, agents: Sequence[str], reporter: Reporter, jobs: int | None = None) -> "Connection":
        """In place of `open`, for external agents. Nothing is built, started or sent."""
        from orchestrator.external.visit import Connection

        for problem in installed().problems:
            reporter.note(problem)
        return Connection(self.contract, agents, _jobs(jobs), reporter)
