"""Proposes rows for a database that was built with none. They go into a contract only if this very command wrote it."""

from collections.abc import Callable
from pathlib import Path

from orchestrator.contract.load import FILE_NAMES
from orchestrator.discover.findings import Draft
from orchestrator.discover.seeding.hints import Hints
from orchestrator.discover.seeding.proposal import Proposal, is_empty, propose
from orchestrator.discover.seeding.step import add_step, step_text
from orchestrator.discover.writing import render
from orchestrator.errors import BuildError, InputError
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.plugin.reporters import Reporter
from orchestrator.wording import count


def fill_empty_worlds(
    testbed: SandboxTestbed, draft: Draft | None, reopen: Callable[[], SandboxTestbed]
) -> SandboxTestbed:
    """Add rows to a new contract, or show them for an existing one, and return the testbed to go on with.

    `draft` is the contract that this command wrote, if it wrote one. `reopen` ends this testbed, and makes another from
    the contract as it then stands.
    """
    reporter = testbed.reporter
    proposals = {}
    for world, proposal in _proposals(testbed).items():
        for table, reason in proposal.left_out.items():
            reporter.note(f"No rows could be proposed for {table} in {world}: {reason}")
        if proposal.rows:
            proposals[world] = proposal
    if not proposals:
        return testbed

    file = testbed.contract.repo / FILE_NAMES[0]
    if draft is not None and file.read_text("utf-8") == render(draft):  # Nobody has edited it since.
        return _rebuild_with_rows(file, draft, proposals, reopen, reporter)
    for world, proposal in proposals.items():
        step = step_text(proposal)
        reporter.note(f"{world} has tables but no rows. To start with some, add this to its `build`:\n{step}")
    return testbed


def _proposals(testbed: SandboxTestbed) -> dict[str, Proposal]:
    empty = [
        name
        for name, world in testbed.contract.file.worlds.items()
        if is_empty(testbed.worlds.counts[name]) and not world.kind.stands_in(world.options)
    ]
    if not empty:
        return {}
    with testbed.lease() as lease:
        # Only a store that takes queries has a schema to go by. The others have just the rows that they are given.
        databases = [name for name in empty if lease.stores[name].erasers]
        if not databases:
            return {}
        testbed.reporter.progress("proposing rows", 0, 0)
        hints = Hints(testbed.contract.repo)
        known = testbed.contract.file.vars
        return {name: propose(lease.stores[name], lease.world[name].tables(), hints, known) for name in databases}


def _rebuild_with_rows(
    file: Path, draft: Draft, proposals: dict[str, Proposal], reopen: Callable[[], SandboxTestbed], reporter: Reporter
) -> SandboxTestbed:
    """Write the rows into the contract and build again. If that fails, put the contract back as it was."""
    without_rows = render(draft)
    for world, proposal in proposals.items():
        add_step(draft, world, proposal)
    file.write_text(render(draft), "utf-8")
    try:
        testbed = reopen()
    except (BuildError, InputError) as error:
        file.write_text(without_rows, "utf-8")
        reporter.note(f"The rows that orch proposed could not be a `build` step, so the worlds stay empty: {error}")
        return reopen()
    for world, proposal in proposals.items():
        row_count = sum(len(rows) for rows in proposal.rows.values())
        size = f"{count(row_count, 'row')} for {count(len(proposal.rows), 'table')}"
        reporter.note(
            f"{world} had no rows, so orch made up {size}. They are a `rows` step in {file.name}, yours to edit."
        )
    return testbed
