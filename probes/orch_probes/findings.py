"""Results, and the rule that all suites share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from orchestrator.plugin import Call, Change, Probe, Tool, show


@dataclass(frozen=True)
class Finding:
    summary: str
    evidence: str = ""
    fix: str = ""
    warning: bool = False
    code: str = ""


def probe(suite: str, subject: str, case: str, finding: Finding | None, *, is_tool: bool = True) -> Probe:
    return Probe(
        id=f"{suite}:{subject}:{case}",
        suite=suite,
        tool=subject if is_tool else None,
        status="passed" if finding is None else "warning" if finding.warning else "failed",
        code=finding.code if finding else "",
        detail=f"{finding.summary}\n{finding.evidence}".strip() if finding else "",
        fix=finding.fix if finding else "",
    )


def evidence(call: Call, changes: Sequence[Change] = ()) -> str:
    lines = [str(call), f"→ {show(call.result)}" if call.status == "ok" else call.detail, *map(str, changes[:3])]
    return "\n".join(lines + [f"… and {len(changes) - 3} more"] * (len(changes) > 3))


def broke(call: Call) -> str:
    """How the call broke, if it did."""
    return {"crashed": "crashed", "timeout": "timed out"}.get(call.status, "")


def unexcused(tool: Tool, call: Call) -> list[Change]:
    excused = {name.lower() for name in tool.refusal_may_change}
    return [change for change in call.changes or () if change.table.lower() not in excused]


def dirty_refusal(tool: Tool, calls: Iterable[Call]) -> Finding | None:
    """In every suite, a refused call must leave the world unchanged."""
    for call in calls:
        if call.status == "refused" and (changes := unexcused(tool, call)):
            tables = ", ".join(sorted({change.table for change in changes}))
            return Finding(
                "refused a call, and still changed the world",
                evidence(call, changes),
                f"Check before writing, or roll back. If that is meant, give the tool:  refusal_may_change: [{tables}]",
            )
    return None
