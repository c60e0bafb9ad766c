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

_PATIENCE = 20.0
_FIXES = {
    "bubblewrap": "Install the package bubblewrap. It needs user namespaces, and on Ubuntu 24.04 an AppArmor profile.",
    "landlock": "It needs Linux 5.13 or later with Landlock enabled, and 6.7 or later for worlds that are servers.",
    "seatbelt": "Use Docker instead.",
}


@dataclass
class Finding:
    group: str
    name: str
    ok: bool = False
    detail: str = f"it gave no answer in {_PATIENCE:g}s"


def _local(method: type[Unconfined], folder: Path, janitor: Janitor) -> str:
    reason = weakness(method(Program(inspect_interpreter(sys.executable, folder), folder), janitor), folder)
    if reason:
        raise OrchError(f"{reason}\n{_FIXES[method.isolation]}")
    return "holds: a process in it reached no file and no port outside"


def _docker() -> str:
    from orchestrator.sandbox.docker import diagnose

    return diagnose()


def _uv() -> str:
    try:
        from uv import find_uv_bin

        done = subprocess.run([find_uv_bin(), "--version"], capture_output=True, text=True, timeout=10, check=True)
    except (ImportError, OSError, subprocess.SubprocessError) as error:
        raise OrchError(f"{error}\n`runtime.install` needs it:  pip install --force-reinstall uv") from None
    return done.stdout.strip()


def _plugins() -> str:
    if problems := installed().problems:
        raise OrchError("\n".join([*problems, "Upgrade or uninstall it. The others work without it."]))
    return ", ".join(sorted(set(installed().providers.values())))


def _leftovers() -> str:
    if found := abandoned():
        raise OrchError("\n".join([f"dead runs left {count(len(found), 'thing')}. Run:  orch clean", *found[:10]]))
    return "none"


def _contract(repo: Path) -> str:
    workspace = Workspace(repo, "auto")
    file = workspace.contract.file
    scenarios = workspace.scenarios((), ()) if scenario_files(workspace.repo) else []
    parts: dict[str, Sized] = {"world": file.worlds, "tool": file.tools, "agent": file.agents, "scenario": scenarios}
    return ", ".join(count(len(found), noun) for noun, found in parts.items())


def _try(finding: Finding, check: Callable[[], str]) -> None:
    try:
        finding.detail, finding.ok = check(), True
    except OrchError as error:
        finding.detail = str(error)
    except Exception as error:
        finding.detail = f"{type(error).__name__}: {error}"


def _findings(repo: Path) -> list[Finding]:
    methods: list[type[Unconfined]] = [Seatbelt] if sys.platform == "darwin" else [Bubblewrap, Landlock]
    with tempfile.TemporaryDirectory(prefix="orch-") as folder, closing(Janitor()) as janitor:
        checks: list[tuple[str, str, Callable[[], str]]] = [
            ("sandbox", "docker", _docker),
            *(("sandbox", one.isolation, partial(_local, one, Path(folder).resolve(), janitor)) for one in methods),
            *(("kind", name, kind.diagnose) for name, kind in sorted(installed().kinds.items())),
            ("orch", "uv", _uv),
            ("orch", "plugins", _plugins),
            ("orch", "leftovers", _leftovers),
        ]
        if any((repo / name).exists() for name in ("orch.yaml", "orch.yml")):
            checks.append(("repo", "contract", partial(_contract, repo)))
        findings, threads = [], []
        for group, name, check in checks:
            findings.append(Finding(group, name))
            threads.append(threading.Thread(target=_try, args=(findings[-1], check), daemon=True))
            threads[-1].start()
        end = time.monotonic() + _PATIENCE
        for thread in threads:
            thread.join(max(0, end - time.monotonic()))
    return findings


def _needs_sandbox(repo: Path) -> bool:
    with suppress(OrchError):
        return not Workspace(repo, "auto").contract.connect_only
    return True


def examine(repo: Path, as_json: bool) -> None:
    with session(as_json, **empty_document("doctor")) as current:
        findings = _findings(repo)
        current.document = {"version": 1, "checks": [asdict(finding) for finding in findings]}
        screen = Screen(current.for_people)
        for finding in findings:
            first, _, rest = finding.detail.partition("\n")
            mark = ("✓ ", "green") if finding.ok else ("✗ ", "red")
            screen.line(mark, f"{finding.group:<8}", (f"{finding.name:<11} ", "bold"), first)
            screen.block(rest, 22)
        if not any(finding.ok for finding in findings if finding.group == "sandbox") and _needs_sandbox(repo):
            current.status = Exit.ERROR
            current.error = "no sandbox works here. Mend one, or on a machine you can lose, use --sandbox unconfined."
