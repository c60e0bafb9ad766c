"""Picks the sandbox, and prepares the agent's Python for it."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack

from orchestrator.errors import InputError, OrchError
from orchestrator.plugin.reporters import Reporter
from orchestrator.wording import suggest

from .base import Sandbox
from .disk import state_folder
from .docker.borrowing import borrowed_packages
from .docker.building import Builder, base_image
from .docker.engine import find_engine
from .docker.pulling import obtain
from .docker.sandbox import Docker
from .environment import environment
from .interpreter import find_interpreter, inspect_interpreter
from .janitor import Janitor
from .local import Bubblewrap, Landlock, Program, Seatbelt, Unconfined
from .needs import Needs
from .verify import weakness

CHOICES = ("auto", "docker", "local", "unconfined")
_WAYS_OUT = """\
  Either install bubblewrap (on Ubuntu 24.04 it also needs an AppArmor profile), or use Linux 5.13 or later
  with Landlock enabled. On a machine that you can afford to lose, such as a CI container, you can do without:
    --sandbox unconfined
  With a Docker engine, there is also --sandbox docker."""
_NAME_THEM = "Name its dependencies in orch.yaml:  runtime: {install: requirements.txt}"


def sandbox_name(asked: str | None) -> str:
    name = asked or os.environ.get("ORCH_SANDBOX") or "auto"
    if name not in CHOICES:
        raise InputError(
            f"{'--sandbox' if asked else 'ORCH_SANDBOX'}: there is no sandbox {name}. {suggest(name, CHOICES)}"
        )
    return name


def choose_sandbox(name: str, needs: Needs, janitor: Janitor, reporter: Reporter, stack: ExitStack) -> Sandbox:
    def announce(activity: str) -> None:
        reporter.progress(activity, 0, 0)

    if key := "image" if needs.image else "dockerfile" if needs.dockerfile else None:
        if name not in ("auto", "docker"):
            raise InputError(
                f"runtime.{key} needs the Docker sandbox, not {name}. Use --sandbox docker, or give "
                f"runtime.install or runtime.interpreter in its place."
            )
        sandbox = _docker(needs, janitor, reporter, announce, stack, insist=True)
        if name == "auto":
            reporter.note(f"auto chose docker: orch.yaml has runtime.{key}.")
        return sandbox
    if name == "docker":
        if needs.interpreter:
            raise InputError(
                "runtime.interpreter is a Python on this machine, which a container cannot use. Use --sandbox local, "
                "or give runtime.install, runtime.image or runtime.dockerfile in its place."
            )
        if borrowed := _borrowed(needs):
            reporter.note(f"The image may lack what the agent needs: {borrowed}. {_NAME_THEM}")
        return _docker(needs, janitor, reporter, announce, stack, insist=True)
    if name == "auto":
        if needs.interpreter:
            reason = "runtime.interpreter is a Python on this machine."
        elif borrowed := _borrowed(needs):
            reason = f"{borrowed}. For Docker, add to orch.yaml:  runtime: {{install: requirements.txt}}"
        else:
            try:
                sandbox = _docker(needs, janitor, reporter, announce, stack, insist=False)
            except OrchError as error:
                reason = str(error).partition("\n")[0].rstrip(":.") + "."
            else:
                reporter.note("auto chose docker: an engine answers and has the images.")
                return sandbox
        reporter.note(f"auto chose local: {reason}")
    return _local(name, _program(needs, announce), janitor, stack)


def _borrowed(needs: Needs) -> str:
    names = [] if needs.dependencies else borrowed_packages(needs.repo_archive)
    return f"the repo imports {', '.join(names[:5])} from orch's own Python" if names else ""


def _docker(
    needs: Needs, janitor: Janitor, reporter: Reporter, announce: Callable[[str], None], stack: ExitStack, insist: bool
) -> Docker:
    engine = find_engine()
    for image in filter(None, [base_image(needs), *needs.world_images]):
        obtain(engine, image, announce, retry=insist)
    sandbox = Docker(engine, Builder(engine, janitor, announce).agent_image(needs), needs, janitor)
    if reason := weakness(sandbox, state_folder(needs.repo_archive.repo), stack):
        raise OrchError(f"the Docker sandbox cannot be used: {reason}\n  Mend that, or use --sandbox local.")
    if engine.unenforced:
        reporter.note(f"This Docker engine cannot enforce {', '.join(engine.unenforced)}.")
    return sandbox


def _local(name: str, program: Program, janitor: Janitor, stack: ExitStack) -> Sandbox:
    if name == "unconfined":
        return Unconfined(program, janitor)
    reasons = ""
    for method in [Seatbelt] if sys.platform == "darwin" else [Bubblewrap, Landlock]:
        sandbox = method(program, janitor)
        reason = weakness(sandbox, state_folder(program.repo), stack)
        if reason is None:
            return sandbox
        reasons += f"    {method.isolation}: {reason}\n"
    raise OrchError(f"no local sandbox holds on this machine, and probes call real tools:\n{reasons}{_WAYS_OUT}")


def _program(needs: Needs, announce: Callable[[str], None]) -> Program:
    repo = needs.repo_archive.repo
    if wanted := needs.dependencies:
        scripts = tuple(wanted.scripts().items())
        return Program(environment(wanted, announce), repo, wanted.import_paths(), scripts, needs.addresses)
    python = find_interpreter(needs.interpreter, repo) if needs.interpreter else sys.executable
    return Program(inspect_interpreter(python, repo), repo, addresses=needs.addresses)
