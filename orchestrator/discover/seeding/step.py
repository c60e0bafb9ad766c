"""A proposal as a `rows` step, with one row to a line."""

from typing import Any

from ruamel.yaml.comments import CommentedMap

from orchestrator.formats.documents import yaml_text
from orchestrator.records.data import Row

from ..findings import Draft
from . import Proposal


def _line(row: Row) -> CommentedMap:
    line = CommentedMap({name: v.replace("${", "$${") if isinstance(v, str) else v for name, v in row.items()})
    line.fa.set_flow_style()
    return line


def _step(proposal: Proposal) -> dict[str, Any]:
    # A draft's lists are laid out again when it is written. Tuples keep the style that they are given here.
    return {"rows": {table: tuple(map(_line, rows)) for table, rows in proposal.rows.items()}}


def add_step(draft: Draft, world: str, proposal: Proposal) -> None:
    why = "made up by orch, as the repo has no seed. Put rows like your real ones in their place."
    draft.add(("worlds", world, "build"), _step(proposal), why)
    for table, reason in proposal.left_out.items():
        fill = f"worlds: {{{world}: {{build: [..., {{rows: {{{table}: [{{COLUMN: VALUE}}]}}}}]}}}}"
        draft.ask(f"Which rows should {table} have? It was left empty: {reason}".replace("${", "$${"), fill)


def step_text(proposal: Proposal) -> str:
    return yaml_text([_step(proposal)]).rstrip()
