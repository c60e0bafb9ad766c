"""Rows for a database that was built with none. They go into a contract only if this very command wrote it."""

from collections.abc import Callable

from orchestrator.contract.load import FILE_NAMES
from orchestrator.discover.found import Draft
from orchestrator.discover.seeding import Proposal, is_empty, propose
from orchestrator.discover.seeding.hints import Hints
from orchestrator.discover.seeding.step import add_step, step_text
from orchestrator.discover.writing import render
from orchestrator.lease.lab import Lab
from orchestrator.plugin.errors import BuildError, InputError
from orchestrator.plugin.text import count


def _proposals(lab: Lab) -> dict[str, Proposal]:
    worlds = lab.contract.file.worlds
    empty = [
        name
        for name, one in worlds.items()
        if is_empty(lab.worlds.counts[name]) and not one.kind.stands_in(one.options)
    ]
    if not empty:
        return {}
    with lab.lease() as lease:
        # Only a store that takes queries has a schema to go by. The others have just the rows that they are given.
        databases = [name for name in empty if lease.stores[name].erasers]
        if not databases:
            return {}
        lab.reporter.progress("proposing rows", 0, 0)
        hints, known = Hints(lab.contract.repo), lab.contract.file.vars
        return {name: propose(lease.stores[name], lease.world[name].tables(), hints, known) for name in databases}


def fill_empty_worlds(lab: Lab, draft: Draft | None, reopen: Callable[[], Lab]) -> Lab:
    """Gives the lab to go on with. `reopen` ends this one, and makes another from the contract as it then stands."""
    note, file = lab.reporter.note, lab.contract.repo / FILE_NAMES[0]
    proposals = _proposals(lab)
    for name, proposal in proposals.items():
        for table, reason in proposal.left_out.items():
            note(f"No rows could be proposed for {table} in {name}: {reason}")
    proposals = {name: proposal for name, proposal in proposals.items() if proposal.rows}
    if not proposals:
        return lab
    if draft is None or file.read_text("utf-8") != (written := render(draft)):
        for name, proposal in proposals.items():
            note(f"{name} has tables but no rows. To start with some, add this to its `build`:\n{step_text(proposal)}")
        return lab
    for name, proposal in proposals.items():
        add_step(draft, name, proposal)
    file.write_text(render(draft), "utf-8")
    try:
        lab = reopen()
    except (BuildError, InputError) as error:
        file.write_text(written, "utf-8")
        note(f"The rows that orch proposed could not be a `build` step, so the worlds stay empty: {error}")
        return reopen()
    for name, proposal in proposals.items():
        size = f"{count(sum(map(len, proposal.rows.values())), 'row')} for {count(len(proposal.rows), 'table')}"
        note(f"{name} had no rows, so orch made up {size}. They are a `rows` step in {file.name}, yours to edit.")
    return lab
