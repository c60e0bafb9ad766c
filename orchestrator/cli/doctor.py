"""`orch doctor`: each part is tried for real, and none is waited for beyond one deadline."""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sized
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from orchestrator.contract.load import FILE_NAMES
from orchestrator.contract.scenario import scenario_files
from orchestrator.errors import Exit, OrchError
from orchestrator.project.workspace import Workspace
from orchestrator.registry import installed
from orchestrator.report.screen import Screen
from orchestrator.sandbox.interpreter import inspect_interpreter
from orchestrator.sandbox.janitor import Janitor
from orchestrator.sandbox.leftovers import abandoned
from orchestrator.sandbox.local import Bubblewrap, Landlock, Program, Seatbelt, Unconfined
from orchestrator.sandbox.verify import weakness
from orchestrator.wording import count

from .documents import empty_document
from .session import session

_DEADLINE_SECONDS = 20.0
_FIXES = {
    "bubblewrap": "Install the package bubblewrap. It needs user namespaces, and on Ubuntu 24.04 an AppArmor profile.",
    "landlock": "It needs Linux 5.13 or later with Landlock enabled, and 6.7 or later for worlds that are servers.",
    "seatbelt": "Use Docker instead.",
}


@dataclass
class Finding:
    """Whether one part works, as `--json` prints it."""

    group: str
    name: str
    ok: bool = False
    detail: str = f"it gave no answer in {_DEADLINE_SECONDS:g}s"


@dataclass(frozen=True)
class _Part:
    group: str
    name: str
    attempt: Callable[[], str]
    """Returns what it found if the part works, and raises if not."""


def _try_local_sandbox(method: type[Unconfined], folder: Path, janitor: Janitor) -> str:
    program = Program(inspect_interpreter(sys.executable, folder), folder)
    reason = weakness(method(program, janitor), folder)
    if reason:
        raise OrchError(f"{reason}\n{_FIXES[method.isolation]}")
    return "holds: a process in it reached no file and no port outside"


def _try_docker() -> str:
    from orchestrator.sandbox.docker import diagnose

    return diagnose()


def _try_uv() -> str:
    try:
        from uv import find_uv_bin

        done = subprocess.run([find_uv_bin(), "--version"], capture_output=True, text=True, timeout=10, check=True)
    except (ImportError, OSError, subprocess.SubprocessError) as error:
        raise OrchError(f"{error}\n`runtime.install` needs it:  pip install --force-reinstall uv") from None
    return done.stdout.strip()


def _try_plugins() -> str:
    problems = installed().problems
    if problems:
        raise OrchError("\n".join([*problems, "Upgrade or uninstall it. The others work without it."]))
    return ", ".join(sorted(set(installed().providers.values())))


def _look_for_leftovers() -> str:
    found = abandoned()
    if found:
        raise OrchError("\n".join([f"dead runs left {count(len(found), 'thing')}. Run:  orch clean", *found[:10]]))
    return "none"


def _try_contract(repo: Path) -> str:
    workspace = Workspace(repo, "auto")
    file = workspace.contract.file
    scenarios = workspace.scenarios((), ()) if scenario_files(workspace.repo) else []
    by_noun: dict[str, Sized] = {"world": file.worlds, "tool": file.tools, "agent": file.agents, "scenario": scenarios}
    return ", ".join(count(len(found), noun) for noun, found in by_noun.items())


def _parts_to_try(repo: Path, folder: Path, janitor: Janitor) -> list[_Part]:
    parts = [_Part("sandbox", "docker", _try_docker)]
    methods: list[type[Unconfined]] = [Seatbelt] if sys.platform == "darwin" else [Bubblewrap, Landlock]
    for method in methods:
        parts.append(_Part("sandbox", method.isolation, partial(_try_local_sandbox, method, folder, janitor)))
    for name, kind in sorted(installed().kinds.items()):
        parts.append(_Part("kind", name, kind.diagnose))
    parts.append(_Part("orch", "uv", _try_uv))
    parts.append(_Part("orch", "plugins", _try_plugins))
    parts.append(_Part("orch", "leftovers", _look_for_leftovers))
    if any((repo / name).exists() for name in FILE_NAMES):
        parts.append(_Part("repo", "contract", partial(_try_contract, repo)))
    return parts


def _fill_in(finding: Finding, attempt: Callable[[], str]) -> None:
    try:
        finding.detail = attempt()
        finding.ok = True
    except OrchError as error:
        finding.detail = str(error)
    except Exception as error:
        finding.detail = f"{type(error).__name__}: {error}"


def _findings(repo: Path) -> list[Finding]:
    """Try all the parts at once. One that has not answered by the deadline keeps its finding's defaults."""
    findings = []
    threads = []
    with tempfile.TemporaryDirectory(prefix="orch-") as folder, closing(Janitor()) as janitor:
        for part in _parts_to_try(repo, Path(folder).resolve(), janitor):
            finding = Finding(part.group, part.name)
            thread = threading.Thread(target=_fill_in, args=(finding, part.attempt), daemon=True)
            thread.start()
            findings.append(finding)
            threads.append(thread)
        deadline = time.monotonic() + _DEADLINE_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
    return findings


def _needs_sandbox(repo: Path) -> bool:
    with suppress(OrchError):
        return not Workspace(repo, "auto").contract.connect_only
    return True


def run_doctor(repo: Path, as_json: bool) -> None:
    with session(as_json, empty_document("doctor")) as current:
        findings = _findings(repo)
        current.document = {"version": 1, "checks": [asdict(finding) for finding in findings]}
        screen = Screen(current.for_people)
        for finding in findings:
            first_line, _, rest = finding.detail.partition("\n")
            mark = ("✓ ", "green") if finding.ok else ("✗ ", "red")
            screen.line(mark, f"{finding.group:<8}", (f"{finding.name:<11} ", "bold"), first_line)
            screen.block(rest, 22)
        has_sandbox = any(finding.ok for finding in findings if finding.group == "sandbox")
        if not has_sandbox and _needs_sandbox(repo):
            current.status = Exit.ERROR
            current.error = "no sandbox works here. Mend one, or on a machine you can lose, use --sandbox unconfined."
