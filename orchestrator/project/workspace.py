"""The user's files, read and checked before anything is started."""

import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from orchestrator.contract import named_files
from orchestrator.contract.clock import RunClock, When
from orchestrator.contract.document import shown
from orchestrator.contract.load import load_contract
from orchestrator.contract.scenario import FOLDER, Scenario, load_scenarios, scenario_files
from orchestrator.contract.secrets import secrets_of
from orchestrator.errors import InputError
from orchestrator.formats.input_files import InputFiles
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.lease.testbed import Testbed
from orchestrator.plugin.checks import Check
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.results import Report
from orchestrator.registry import installed
from orchestrator.runs.resume import changed_files
from orchestrator.sandbox.choose import sandbox_name
from orchestrator.wording import suggest

from .inputs import files_of, require_same_start

_MOST_JOBS_BY_DEFAULT = 8


class Workspace:
    def __init__(
        self,
        repo: str | os.PathLike[str],
        sandbox: str | None,
        when: When = None,
        text: str | None = None,
        inputs: InputFiles | None = None,
    ) -> None:
        """`text` stands in for the contract's file."""
        self.repo = Path(repo).resolve()
        self._sandbox = sandbox_name(sandbox)
        self.contract = load_contract(self.repo, installed(), when, text, inputs)
        self._loaded: dict[str, list[Scenario]] = {}

    def at(self, when: When) -> "Workspace":
        """Return the same files as they read at another time."""
        return Workspace(self.repo, self._sandbox, when, inputs=self.contract.inputs)

    def open(
        self, stack: ExitStack, reporter: Reporter, jobs: int | None = None, outputs: Sequence[Path] = ()
    ) -> SandboxTestbed:
        """Start a sandbox, and build the baseline if it is stale. The agent sees none of the `outputs`."""
        _note_faulty_plugins(reporter)
        self._copy_named_files()
        hidden = self._files_with_answers() | {path.resolve() for path in outputs}
        with secrets_of(self.contract).hidden_from_errors():
            return SandboxTestbed(stack, self.contract, hidden, self._sandbox, jobs or _default_jobs(), reporter)

    def connect(self, agents: Sequence[str], reporter: Reporter, jobs: int | None = None) -> Testbed:
        """Take the place of `open` for external agents. Nothing is built, started or sent."""
        from orchestrator.agents.deployed.testbed import DeployedTestbed

        _note_faulty_plugins(reporter)
        self._copy_named_files()
        return DeployedTestbed(self.contract, agents, jobs or _default_jobs(), reporter)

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
                raise self._no_scenario(name, files)
            chosen |= {scenario.name: scenario for scenario in found}
        known_tags = {tag for scenario in chosen.values() for tag in scenario.tags}
        for tag in tags:
            if tag not in known_tags:
                raise InputError(f"no scenario has the tag {tag}. {suggest(tag, known_tags)}")
        tagged = [scenario for scenario in chosen.values() if not tags or set(tags) & set(scenario.tags)]
        for scenario in tagged:
            named_files.files_of_scenario(self.contract, scenario)  # which copies them
        return tagged

    def scenarios_called(self, names: Sequence[str]) -> list[Scenario]:
        """Return just these, in this order. `scenarios` would take a name for that of a folder as well."""
        files = scenario_files(self.repo)
        found: dict[str, Scenario] = {}
        for file_name, path in files.items():
            if any(name == file_name or name.startswith(f"{file_name}[") for name in names):
                found |= {scenario.name: scenario for scenario in self._scenarios_in(file_name, path)}
        return [found[name] for name in names]

    def scenarios_of(self, stored: Report, names: Collection[str]) -> list[Scenario]:
        """Return scenarios of a stored run. Their checks and solutions may have been edited, but not their task."""
        present = {scenario.name: scenario for scenario in self.scenarios((), ())}
        instants = {stored.instant, *(trial.instant for trial in stored.trials)} - {self.contract.clock.instant}
        # A task may name the date, and any of the shards of a merged run may have proved it.
        at_other_times = [self.at(RunClock(instant)) for instant in instants if instant]
        for proof in stored.scenarios:
            if proof.name not in names:
                continue
            if proof.name not in present:
                raise InputError(f"the run {stored.run} has the scenario {proof.name}, which is gone. Bring it back.")
            scenario = present[proof.name]
            other_tasks = (same.task for other in at_other_times for same in other.scenarios([proof.name], ()))
            if scenario.task != proof.task and proof.task not in other_tasks:
                raise InputError(
                    f"{self._edited_files(stored, scenario)}: its instruction, user, clock, setup, faults or others "
                    f"have changed since the run {stored.run}, so the agent never met this task. Run it again."
                )
        scenarios = [scenario for name, scenario in present.items() if name in names]
        require_same_start(stored, self.contract, scenarios)
        return scenarios

    def agents(self, names: Sequence[str]) -> list[str]:
        """Check the names. With none, return the contract's first agent."""
        known = self.contract.file.agents
        if not known:
            raise InputError("orch.yaml names no agent. Add one:\n    agents: {current: your_module:run}")
        for name in names:
            if name not in known:
                raise InputError(f"orch.yaml has no agent {name}. {suggest(name, known)}")
        return list(dict.fromkeys(names)) or [next(iter(known))]

    def are_external(self, agents: Sequence[str]) -> bool:
        external = [name for name in agents if self.contract.file.agents[name].external]
        sandboxed = [name for name in agents if name not in external]
        if external and sandboxed:
            raise InputError(
                f"{external[0]} is external and {sandboxed[0]} runs in a sandbox, so they are not graded alike. "
                "Run each by itself. `orch compare` takes the two runs."
            )
        return bool(external)

    def _edited_files(self, stored: Report, scenario: Scenario) -> str:
        """Name a scenario's file, with its file of cases if that has changed since a run."""
        edited = changed_files(stored.files, files_of(self.contract, [scenario])) if stored.files else []
        cases = [name for name in named_files.digests(self.contract, scenario.answer_files) if name in edited]
        return " with ".join([shown(scenario.path), *(name for name in cases if not name.endswith(".py"))])

    def _copy_named_files(self) -> None:
        """Listing a file copies it. That is done before anything runs, so that the copies are all of one moment."""
        named_files.build_files(self.contract)
        named_files.contract_files(self.contract)
        named_files.code_files(self.contract)
        named_files.files_beside_scenarios(self.contract)

    def _scenarios_in(self, name: str, path: Path) -> list[Scenario]:
        if name not in self._loaded:
            self._loaded[name] = load_scenarios(name, path, self.contract)
        return self._loaded[name]

    def _named(self, wanted: str, files: dict[str, Path]) -> list[Scenario]:
        wanted_paths = {Path(wanted).resolve(), (self.repo / wanted).resolve()}
        found = []
        for name, path in files.items():
            is_named = name == wanted or name.startswith(wanted.rstrip("/") + "/") or fnmatchcase(name, wanted)
            file_and_folders = [part for part in (path, *path.parents) if part.is_relative_to(self.repo / FOLDER)]
            if is_named or wanted_paths.intersection(file_and_folders):
                found += self._scenarios_in(name, path)
            elif wanted.startswith(name + "["):
                pattern = wanted.replace("[", "[[]")  # these brackets are part of a case's name
                found += [case for case in self._scenarios_in(name, path) if fnmatchcase(case.name, pattern)]
        return found

    def _no_scenario(self, name: str, files: dict[str, Path]) -> InputError:
        known = [*files, *(case.name for cases in self._loaded.values() for case in cases)]
        in_a_folder = [known_name for known_name in files if known_name.endswith(f"/{name}")]
        meant = in_a_folder[0] if in_a_folder else name
        return InputError(f"there is no scenario {name}. {suggest(meant, known)}")

    def _files_with_answers(self) -> set[Path]:
        """Find them wherever they are. A scenario with a mistake is passed over here, and reported when it is used."""
        paths = [self.repo / FOLDER, self.repo / self.contract.file.model.recordings]
        if self.contract.file.snapshots:
            paths.append(self.repo / self.contract.file.snapshots)
        for goal in self.contract.file.goals.values():
            if isinstance(goal.preview, Check):
                paths += goal.preview.files()
        with suppress(InputError):
            for name, file in scenario_files(self.repo).items():
                with suppress(InputError):
                    paths += [file, *(path for case in self._scenarios_in(name, file) for path in case.answer_files)]
        return {*paths, *(path.resolve() for path in paths)}


def _default_jobs() -> int:
    return min(os.cpu_count() or 1, _MOST_JOBS_BY_DEFAULT)


def _note_faulty_plugins(reporter: Reporter) -> None:
    for problem in installed().problems:
        reporter.note(problem)
