"""Picks the sandbox, and prepares the agent's Python for it."""

import os
import sys
from collections.abc import Callable

from orchestrator.plugin.errors import InputError, OrchError
from orchestrator.plugin.reporters import Reporter
from orchestrator.plugin.text import suggest

from .base import Sandbox
from .disk import state_folder
from .environment import environment
from .interpreter import find_interpreter, inspect_interpreter
from .janitor import Janitor
from .local import Bubblewrap, Landlock, Program, Seatbelt, Unconfined
from .needs import Needs
from .verify import weakness

CHOICES = ("auto", "local", "unconfined")
_WAYS_OUT = """\
  Either install bubblewrap (on Ubuntu 24.04 it also needs an AppArmor profile), or use Linux 5.13 or later
  with Landlock enabled. On a machine that you can afford to lose, such as a CI container, you can do without:
    --sandbox unconfined"""


def sandbox_name(asked: str | None) -> str:
    name = asked or os.environ.get("ORCH_SANDBOX") or "auto"
    if name not in CHOICES:
        raise InputError(
            f"{'--sandbox' if asked else 'ORCH_SANDBOX'}: there is no sandbox {name}. {suggest(name, CHOICES)}"
        )
    return name


def choose_sandbox(name: str, needs: Needs, janitor: Janitor, reporter: Reporter) -> Sandbox:
    program = _program(needs, lambda activity: reporter.progress(activity, 0, 0))
    if name == "unconfined":
        return Unconfined(program, janitor)
    reasons = ""
    for method in [Seatbelt] if sys.platform == "darwin" else [Bubblewrap, Landlock]:
        sandbox = method(program, janitor)
        reason = weakness(sandbox, state_folder(program.repo))
        if reason is None:
            return sandbox
        reasons += f"    {method.isolation}: {reason}\n"
    raise OrchError(f"no local sandbox holds on this machine, and probes call real tools:\n{reasons}{_WAYS_OUT}")


def _program(needs: Needs, announce: Callable[[str], None]) -> Program:
    repo = needs.snapshot.repo
    if wanted := needs.dependencies:
        return Program(environment(wanted, announce), repo, wanted.import_paths(), tuple(wanted.scripts().items()))
    python = find_interpreter(needs.interpreter, repo) if needs.interpreter else sys.executable
    return Program(inspect_interpreter(python, repo), repo)
