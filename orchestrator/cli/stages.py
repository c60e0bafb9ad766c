"""`orch provision`, `orch prove` and `orch run`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from orchestrator.plugin.errors import Exit, InputError
from orchestrator.plugin.registry import installed
from orchestrator.plugin.text import suggest
from orchestrator.project.pipeline import Plan, execute
from orchestrator.report.chorus import Chorus

from .documents import empty_document
from .session import session

__all__ = ["Plan", "run_stages"]


def _outputs(reports: list[str]) -> list[tuple[str, Path]]:
    known, outputs = installed().reporters, []
    for report in reports:
        name, _, file = report.partition("=")
        if name not in known or not file:
            problem = f"there is no reporter {name}. {suggest(name, known)}" if file else "write it as ID=FILE."
            raise InputError(f"--report {report}: {problem}")
        outputs.append((name, Path(file)))
    return outputs


def run_stages(plan: Plan, as_json: bool, reports: list[str]) -> None:
    with session(as_json, **empty_document(plan.command)) as current, ExitStack() as files:
        known, outputs = installed().reporters, _outputs(reports)
        reporters = [known["terminal"](current.for_people)]
        for name, path in outputs:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                reporters.append(known[name](files.enter_context(path.open("w", encoding="utf-8"))))
            except OSError as error:
                raise InputError(f"--report {name}={path}: cannot be written ({error.strerror})") from None
        chorus = Chorus([*reporters, *([known["json"](current.output)] if as_json else [])])
        report = execute(replace(plan, outputs=[path for _, path in outputs]), chorus)
        current.document = None
        chorus.finish(report)
        current.error, current.status = report.error, max(report.exit_status, Exit.ERROR if chorus.broken else 0)
