"""Writes a proposal as a `rows` step, with one row to a line."""

from ruamel.yaml.comments import CommentedMap

from orchestrator.formats.documents import yaml_text
from orchestrator.records.data import Row

from ..findings import Draft, Keys, escaped
from .proposal import Proposal


def add_step(draft: Draft, world: str, proposal: Proposal) -> None:
    """Add the rows to a world's `build`, and ask about each table that was left out."""
    origin = "made up by orch, as the repo has no seed. Put rows like your real ones in their place."
    draft.add(("worlds", world, "build"), _step(proposal), origin)
    for table, reason in proposal.left_out.items():
        fill = f"worlds: {{{world}: {{build: [..., {{rows: {{{table}: [{{COLUMN: VALUE}}]}}}}]}}}}"
        draft.ask(escaped(f"Which rows should {table} have? It was left empty: {reason}"), fill)


def step_text(proposal: Proposal) -> str:
    """Return the step as YAML that can be pasted into a `build`."""
    return yaml_text([_step(proposal)]).rstrip()


def _step(proposal: Proposal) -> Keys:
    # A draft's lists are laid out again when it is written. Tuples keep the style that they are given here.
    return {"rows": {table: tuple(map(_on_one_line, rows)) for table, rows in proposal.rows.items()}}


def _on_one_line(row: Row) -> CommentedMap:
    line = CommentedMap()
    for name, value in row.items():
        line[name] = escaped(value) if isinstance(value, str) else value
    line.fa.set_flow_style()
    return line
