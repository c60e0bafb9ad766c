"""Turns what a probe found into its result, and holds the rule about refusals that all suites share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from orchestrator.plugin import Call, Change, Probe, Tool, show

_MOST_CHANGES_SHOWN = 3


@dataclass(frozen=True)
class Finding:
    """Something wrong that a probe found. A probe that finds nothing passes."""

    summary: str
    evidence: str = ""
    fix: str = ""
    warning: bool = False
    code: str = ""


def probe(suite: str, subject: str, case: str, finding: Finding | None, *, is_tool: bool = True) -> Probe:
    """Return the result of one probe. Its `subject` is a tool, unless `is_tool` says otherwise."""
    probe_id = f"{suite}:{subject}:{case}"
    tool = subject if is_tool else None
    if finding is None:
        return Probe(id=probe_id, suite=suite, tool=tool, status="passed", code="", detail="", fix="")
    return Probe(
        id=probe_id,
        suite=suite,
        tool=tool,
        status="warning" if finding.warning else "failed",
        code=finding.code,
        detail=f"{finding.summary}\n{finding.evidence}".strip(),
        fix=finding.fix,
    )


def evidence(call: Call, changes: Sequence[Change] = ()) -> str:
    """Return the lines that show a call, how it ended, and the first few of `changes`."""
    lines = [str(call)]
    if call.status == "ok":
        lines.append(f"→ {show(call.result)}")
    else:
        lines.append(call.detail)
    if call.world_error and call.world_error not in call.detail:
        lines.append(call.world_error)
    lines += [str(change) for change in changes[:_MOST_CHANGES_SHOWN]]
    if len(changes) > _MOST_CHANGES_SHOWN:
        lines.append(f"… and {len(changes) - _MOST_CHANGES_SHOWN} more")
    return "\n".join(lines)


def broke(call: Call) -> str:
    """Return "crashed" or "timed out" if the call did either, and otherwise an empty string."""
    return {"crashed": "crashed", "timeout": "timed out"}.get(call.status, "")


def unexcused(tool: Tool, call: Call) -> list[Change]:
    """Return the call's changes, without those to the tables in the tool's `refusal_may_change`."""
    excused = {name.lower() for name in tool.refusal_may_change}
    return [change for change in call.changes or () if change.table.lower() not in excused]


def dirty_refusal(tool: Tool, calls: Iterable[Call]) -> Finding | None:
    """Return a finding for the first of the calls that was refused and still changed a world."""
    for call in calls:
        if call.status != "refused":
            continue
        changes = unexcused(tool, call)
        if changes:
            tables = ", ".join(sorted({change.table for change in changes}))
            return Finding(
                "refused a call, and still changed the world",
                evidence(call, changes),
                f"Check before writing, or roll back. If that is meant, give the tool:  refusal_may_change: [{tables}]",
            )
    return None
