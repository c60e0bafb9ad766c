"""Rows for a database that was built with none. They go into a contract only if this very command wrote it."""

from collections.abc import Callable

from orchestrator.contract.load import FILE_NAMES
from orchestrator.discover.findings import Draft
from orchestrator.discover.seeding import Proposal, is_empty, propose
from orchestrator.discover.seeding.hints import Hints
from orchestrator.discover.seeding.step import add_step, step_text
from orchestrator.discover.writing import render
from orchestrator.errors import BuildError, InputError
from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.wording import count


def _proposals(testbed: SandboxTestbed) -> dict[str, Proposal]:
    worlds = testbed.contract.file.worlds
    empty = [
        name
        for name, one in worlds.items()
        if is_empty(testbed.worlds.counts[name]) and not one.kind.stands_in(one.options)
    ]
    if not empty:
        return {}
    with testbed.lease() as lease:
        # Only a store that takes queries has a schema to go by. The others have just the rows that they are given.
        databases = [name for name in empty if lease.stores[name].erasers]
        if not databases:
            return {}
        testbed.reporter.progress("proposing rows", 0, 0)
        hints, known = Hints(testbed.contract.repo), testbed.contract.file.vars
        return {name: propose(lease.stores[name], lease.world[name].tables(), hints, known) for name in databases}


def fill_empty_worlds(
    testbed: SandboxTestbed, draft: Draft | None, reopen: Callable[[], SandboxTestbed]
) -> SandboxTestbed:
    """Gives the testbed to go on with. `reopen` ends this one, and makes another from the contract as it stands."""
    note, file = testbed.reporter.note, testbed.contract.repo / FILE_NAMES[0]
    proposals = _proposals(testbed)
    for name, proposal in proposals.items():
        for table, reason in proposal.left_out.items():
            note(f"No rows could be proposed for {table} in {name}: {reason}")
    proposals = {name: proposal for name, proposal in proposals.items() if proposal.rows}
    if not proposals:
        return testbed
    if draft is None or file.read_text("utf-8") != (written := render(draft)):
        for name, proposal in proposals.items():
            note(f"{name} has tables but no rows. To start with some, add this to its `build`:\n{step_text(proposal)}")
        return testbed
    for name, proposal in proposals.items():
        add_step(draft, name, proposal)
    file.write_text(render(draft), "utf-8")
    try:
        testbed = reopen()
    except (BuildError, InputError) as error:
        file.write_text(written, "utf-8")
        note(f"The rows that orch proposed could not be a `build` step, so the worlds stay empty: {error}")
        return reopen()
    for name, proposal in proposals.items():
        size = f"{count(sum(map(len, proposal.rows.values())), 'row')} for {count(len(proposal.rows), 'table')}"
        note(f"{name} had no rows, so orch made up {size}. They are a `rows` step in {file.name}, yours to edit.")
    return testbed
