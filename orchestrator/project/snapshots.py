"""The stage after the proofs: holds each solution against its snapshot, and writes the snapshots that are due.

Most checks need only the plays that the proof has made, at the run's own instant. A solution that seems to differ
there, and one that is to be written down, is played at the snapshot's instant. See `snapshot_plays`.
"""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.contract.document import shown
from orchestrator.contract.scenario import Scenario
from orchestrator.errors import InputError
from orchestrator.grading.proof import Proved
from orchestrator.grading.snapshots.describing import evidence, headline, tool_changes
from orchestrator.grading.snapshots.files import (
    Snapshot,
    folder_of,
    orphans,
    path_of,
    played_fingerprint,
    read_snapshot,
    snapshot_text,
)
from orchestrator.grading.snapshots.matching import Departure
from orchestrator.lease.testbed import Testbed
from orchestrator.records.notes import PublicNote
from orchestrator.records.results import SnapshotState, ToolChange
from orchestrator.sandbox.disk import write_atomically
from orchestrator.wording import count

from .snapshot_plays import SnapshotPlays
from .workspace import Workspace

_MOST_NAMED = 5
_SOLVED = ("proved", "weak")
_EXPLAINED_BY_A_TOOL = (*_SOLVED, "vacuous", "unsolvable")


@dataclass(frozen=True)
class _Kept:
    """What is on disk for one scenario."""

    path: Path
    fingerprint: str
    """Of the scenario as it is now."""
    snapshot: Snapshot | None = None
    problem: str = ""
    """Why the file cannot be read."""

    @property
    def is_current(self) -> bool:
        return self.snapshot is not None and self.snapshot.scenario == self.fingerprint


class SnapshotStage:
    def __init__(self, workspace: Workspace, update: bool = False, outputs: Sequence[Path] = ()) -> None:
        """With `update`, whatever the solutions now do is accepted. The agent sees none of the `outputs`."""
        self._workspace = workspace
        self._update = update
        self._outputs = outputs
        self._folder = folder_of(workspace.contract)
        if update and self._folder is None:
            raise InputError("--update-snapshots has nothing to update, as orch.yaml has  snapshots: false")

    def run(self, testbed: Testbed, proofs: Sequence[Proved]) -> list[Proved]:
        """Return the proofs, with what became of each one's snapshot."""
        if self._folder is None or not testbed.has_sandbox:
            return list(proofs)
        plays = SnapshotPlays(self._workspace, testbed, self._outputs)
        kept = {proved.scenario.name: self._read(proved) for proved in proofs}
        pinned = []
        for proved in proofs:
            own = kept[proved.scenario.name]
            if own.snapshot and own.is_current and proved.report.proof in _EXPLAINED_BY_A_TOOL:
                pinned.append((proved, own.snapshot))
        changes = {name: self._changes(testbed, found) for name, found in plays.departures(pinned).items()}

        due = [proved for proved in proofs if self._is_due(proved, kept[proved.scenario.name], changes)]
        fresh = plays.snapshots([(proved, kept[proved.scenario.name].snapshot) for proved in due])
        written = {name for name, snapshot in fresh.items() if self._write(testbed, kept[name], snapshot)}

        done = []
        for proved in proofs:
            name = proved.scenario.name
            done.append(self._concluded(proved, kept[name], changes.get(name), name in written))
        self._tell(testbed, done, kept)
        if self._update:
            self._remove_orphans(testbed)
        return done

    def _read(self, proved: Proved) -> _Kept:
        assert self._folder
        contract = self._workspace.contract
        path = path_of(self._folder, proved.scenario.name)
        fingerprint = played_fingerprint(contract, proved.scenario)
        if not os.path.lexists(path):
            return _Kept(path, fingerprint)
        try:
            snapshot = read_snapshot(path)
        except InputError as error:
            return _Kept(path, fingerprint, problem=str(error))
        if snapshot.scenario == fingerprint and len(snapshot.observation.solutions) != len(proved.scenario.solutions):
            return _Kept(path, fingerprint, problem=f"{shown(path)} does not have the scenario's alternatives")
        return _Kept(path, fingerprint, snapshot)

    def _changes(self, testbed: Testbed, departures: Sequence[Departure]) -> list[ToolChange]:
        if not departures:
            return []
        sites = {}
        for name, tool in testbed.toolbox.found.items():
            if "site" in tool and not tool["site"]["file"].startswith(".."):
                sites[name] = shown(self._workspace.repo / tool["site"]["file"]), tool["site"]["line"]
        return tool_changes(departures, sites)

    def _is_due(self, proved: Proved, kept: _Kept, changes: dict[str, list[ToolChange]]) -> bool:
        if proved.report.proof not in _SOLVED:
            return False
        if self._update:
            return not kept.is_current or bool(changes[proved.scenario.name])
        # What CI writes is lost with its machine, and nobody would have reviewed it.
        return not kept.is_current and not kept.problem and not os.environ.get("CI")

    def _write(self, testbed: Testbed, kept: _Kept, snapshot: Snapshot) -> bool:
        try:
            write_atomically(kept.path, snapshot_text(snapshot))
        except OSError as error:
            problem = f"{shown(kept.path.parent)} cannot be written to: {error.strerror}."
            if self._update:
                raise InputError(f"{problem} Update the snapshots in a checkout that can be.") from None
            testbed.once(problem, lambda: testbed.reporter.note(problem))
            return False
        return True

    def _concluded(self, proved: Proved, kept: _Kept, changes: list[ToolChange] | None, is_written: bool) -> Proved:
        """`changes` is None if the solution was not held against a snapshot."""
        report = proved.report
        accept = _command(self._workspace.repo, proved.scenario.name)
        state = _state(kept, changes, is_written)
        report = report.model_copy(update={"snapshot": state, "tool_changes": changes or []})
        if state == "unreadable" and report.proof in _SOLVED:
            detail = f"{kept.problem}\nRestore it from version control, or write it anew with:  {accept}"
            report = report.model_copy(update={"proof": "broken", "code": "snapshot_unreadable", "detail": detail})
        elif state == "changed" and changes:
            lines = [headline(changes, shown(kept.path)), *evidence(changes)]
            can_be_accepted = report.proof in _SOLVED or (report.proof == "vacuous" and not self._update)
            if not can_be_accepted:
                lines += [f"As a result, {report.detail}", "Mend the tool or, if the change is meant, the scenario."]
            else:
                lines.append(f"Mend the tool or, if the change is meant, accept it with:  {accept}")
                report = report.model_copy(update={"proof": "changed", "code": "tool_changed", "weak": []})
            report = report.model_copy(update={"detail": "\n".join(lines)})
        return replace(proved, report=report)

    def _tell(self, testbed: Testbed, proofs: Sequence[Proved], kept: dict[str, _Kept]) -> None:
        assert self._folder
        note = testbed.reporter.note
        solved = [proved.report for proved in proofs if proved.report.proof in _SOLVED]
        for report in solved:
            if report.tool_changes:
                lines = "".join(f"\n    {line}" for line in evidence(report.tool_changes))
                note(PublicNote(f"Accepted into {shown(kept[report.name].path)}", f":{lines}"))
        written = [report for report in solved if report.snapshot in ("written", "updated") and not report.tool_changes]
        if written:
            amount = count(len(written), "snapshot")
            note(PublicNote(f"Wrote {amount} to {shown(self._folder)}/, for you to review and commit."))
            self._tell_of_tools_not_pinned(testbed)
        unpinned = [report.name for report in solved if report.snapshot in ("missing", "outdated")]
        if unpinned:
            names = _some_of(unpinned)
            note(
                PublicNote(
                    f"A broken tool would go unnoticed in {count(len(unpinned), 'scenario')}, whose snapshot is "
                    f"missing or from before an edit: {names}. Run `orch prove` on your own machine, and commit "
                    f"{shown(self._folder)}/."
                )
            )

    def _all_scenarios(self) -> list[Scenario] | None:
        """Return None if one that the command did not ask for has a mistake."""
        try:
            return self._workspace.scenarios((), ())
        except InputError:
            return None

    def _tell_of_tools_not_pinned(self, testbed: Testbed) -> None:
        scenarios = self._all_scenarios()
        if scenarios is None:
            return
        called = {step.preview.call for scenario in scenarios for steps in scenario.solutions for step in steps}
        others = [tool for tool in testbed.toolbox.found if tool not in called]
        if others:
            testbed.reporter.note(PublicNote(f"No snapshot pins {_some_of(others)}, which no solution calls."))

    def _remove_orphans(self, testbed: Testbed) -> None:
        assert self._folder
        scenarios = self._all_scenarios()
        if scenarios is None:  # no snapshot is then sure to be an orphan
            return
        for path in orphans(self._folder, [scenario.name for scenario in scenarios]):
            path.unlink(missing_ok=True)  # another shard or pytest worker may have been first
            with suppress(OSError):
                os.removedirs(path.parent)
            testbed.reporter.note(PublicNote(f"Removed {shown(path)}, as its scenario is gone."))


def _some_of(names: Sequence[str]) -> str:
    if len(names) <= _MOST_NAMED:
        return ", ".join(names)
    return f"{', '.join(names[:_MOST_NAMED])} and {len(names) - _MOST_NAMED} more"


def _state(kept: _Kept, changes: list[ToolChange] | None, is_written: bool) -> SnapshotState:
    is_there = bool(kept.snapshot or kept.problem)
    if is_written:
        return "updated" if is_there else "written"
    if kept.problem:
        return "unreadable"
    if not kept.is_current:
        return "outdated" if is_there else "missing"
    if changes is None:
        return ""
    return "changed" if changes else "held"


def _command(repo: Path, scenario: str) -> str:
    words = ["orch", "prove", "--update-snapshots"]
    if shown(repo) != ".":
        words += ["--repo", shown(repo)]
    return shlex.join([*words, *(["--"] if scenario.startswith("-") else []), scenario])
