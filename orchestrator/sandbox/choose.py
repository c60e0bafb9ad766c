"""Picks the sandbox, and prepares the agent's Python for it."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from orchestrator.errors import BuildError, InputError, OrchError
from orchestrator.plugin.reporters import Reporter
from orchestrator.records.notes import PublicNote
from orchestrator.wording import suggest

from .base import Sandbox
from .disk import state_folder
from .docker.borrowing import borrowed_packages, pins_for
from .docker.building import Builder, base_image
from .docker.engine import find_engine
from .docker.inspection import Image
from .docker.pulling import obtain
from .docker.sandbox import Docker
from .environment import environment
from .interpreter import find_interpreter, inspect_interpreter
from .janitor import Janitor
from .local import Bubblewrap, Landlock, Program, Seatbelt, Unconfined
from .needs import Needs
from .running import RunningSandbox
from .verify import NotIsolated, start_verified

CHOICES = ("auto", "docker", "local", "unconfined")
_WAYS_OUT = """\
  Either install bubblewrap (on Ubuntu 24.04 it also needs an AppArmor profile), or use Linux 5.13 or later
  with Landlock enabled. On a machine that you can afford to lose, such as a CI container, you can do without:
    --sandbox unconfined
  With a Docker engine, there is also --sandbox docker."""
_NAME_DEPENDENCIES = "Name its dependencies in orch.yaml:  runtime: {install: requirements.txt}"


@dataclass(frozen=True)
class ChosenSandbox:
    """The sandbox that a run uses."""

    sandbox: Sandbox
    verified: RunningSandbox | None
    """The one that was started to test the isolation. It has run none of the repo's code, so a slot can use it."""


def sandbox_name(asked: str | None) -> str:
    """Return the sandbox that `--sandbox` or else ORCH_SANDBOX asks for."""
    name = asked or os.environ.get("ORCH_SANDBOX") or "auto"
    if name not in CHOICES:
        setting = "--sandbox" if asked else "ORCH_SANDBOX"
        raise InputError(f"{setting}: there is no sandbox {name}. {suggest(name, CHOICES)}")
    return name


def choose_sandbox(name: str, needs: Needs, janitor: Janitor, reporter: Reporter, stack: ExitStack) -> ChosenSandbox:
    """Prepare the named sandbox and see its isolation hold. What is started for that ends with `stack`."""
    chooser = _Chooser(needs, janitor, reporter, stack)
    if needs.image:
        return chooser.docker_required_by("runtime.image", name)
    if needs.dockerfile:
        return chooser.docker_required_by("runtime.dockerfile", name)
    if name == "docker":
        return chooser.docker()
    if name == "auto":
        return chooser.auto()
    if name == "unconfined":
        return chooser.unconfined()
    return chooser.local()


class _Chooser:
    def __init__(self, needs: Needs, janitor: Janitor, reporter: Reporter, stack: ExitStack) -> None:
        self._needs = needs
        self._repo = needs.repo_archive.repo
        self._janitor = janitor
        self._reporter = reporter
        self._stack = stack

    def docker_required_by(self, key: str, asked: str) -> ChosenSandbox:
        if asked not in ("auto", "docker"):
            raise InputError(
                f"{key} needs the Docker sandbox, not {asked}. Use --sandbox docker, or give "
                "runtime.install or runtime.interpreter in its place."
            )
        chosen = self._prepare_docker(retry_pulls=True)
        if asked == "auto":
            self._reporter.note(PublicNote("auto chose docker", f": orch.yaml has {key}."))
        return chosen

    def docker(self) -> ChosenSandbox:
        if self._needs.interpreter:
            raise InputError(
                "runtime.interpreter is a Python on this machine, which a container cannot use. Use --sandbox local, "
                "or give runtime.install, runtime.image or runtime.dockerfile in its place."
            )
        return self._prepare_docker(retry_pulls=True, borrowed=self._borrowed_packages())

    def auto(self) -> ChosenSandbox:
        """Use Docker if it can run this agent, and otherwise the local sandbox."""
        if self._needs.interpreter:
            return self._fall_back("runtime.interpreter is a Python on this machine.")
        borrowed = self._borrowed_packages()
        if borrowed:
            return self._fall_back(
                f"the repo imports {', '.join(borrowed[:5])} from orch's own Python. "
                "For Docker, add to orch.yaml:  runtime: {install: requirements.txt}"
            )
        try:
            chosen = self._prepare_docker(retry_pulls=False)
        except OrchError as error:
            first_line = str(error).partition("\n")[0]
            return self._fall_back(first_line.rstrip(":.") + ".")
        self._reporter.note(PublicNote("auto chose docker", ": an engine answers and has the images."))
        return chosen

    def _fall_back(self, reason: str) -> ChosenSandbox:
        self._reporter.note(PublicNote("auto chose local", f": {reason}"))
        return self.local()

    def unconfined(self) -> ChosenSandbox:
        return ChosenSandbox(Unconfined(self._program(), self._janitor), verified=None)

    def local(self) -> ChosenSandbox:
        """Use the first of this system's methods of isolation that holds."""
        program = self._program()
        methods = [Seatbelt] if sys.platform == "darwin" else [Bubblewrap, Landlock]
        reasons = ""
        for method in methods:
            try:
                return self._verify(method(program, self._janitor))
            except NotIsolated as reason:
                reasons += f"    {method.isolation}: {reason}\n"
        raise OrchError(f"no local sandbox holds on this machine, and probes call real tools:\n{reasons}{_WAYS_OUT}")

    def _prepare_docker(self, retry_pulls: bool, borrowed: Sequence[str] = ()) -> ChosenSandbox:
        engine = find_engine()
        for image in (base_image(self._needs), *self._needs.world_images):
            if image:
                obtain(engine, image, self._announce, retry=retry_pulls)
        builder = Builder(engine, self._janitor, self._announce)
        agent_image = builder.agent_image(self._needs)
        if borrowed:
            agent_image = self._with_borrowed(builder, agent_image, borrowed)
        try:
            chosen = self._verify(Docker(engine, agent_image, self._needs, self._janitor))
        except NotIsolated as reason:
            raise OrchError(
                f"the Docker sandbox cannot be used: {reason}\n  Mend that, or use --sandbox local."
            ) from None
        if engine.unenforced:
            self._reporter.note(f"This Docker engine cannot enforce {', '.join(engine.unenforced)}.")
        return chosen

    def _with_borrowed(self, builder: Builder, image: Image, borrowed: Sequence[str]) -> Image:
        """Give the container what a local sandbox has. The agent may not need it, so a failure stops nothing."""
        pins = pins_for(borrowed)
        outcome = "The image may lack that."
        if pins:
            try:
                image = builder.with_pins(image, pins)
                outcome = f"The image was given {', '.join(pins)}."
            except BuildError as error:
                outcome += f" {error}\n"
        names = ", ".join(borrowed[:5])
        self._reporter.note(f"The repo imports {names} from orch's own Python. {outcome} {_NAME_DEPENDENCIES}")
        return image

    def _verify(self, sandbox: Sandbox) -> ChosenSandbox:
        running = start_verified(sandbox, state_folder(self._repo))
        self._stack.callback(running.close)  # in case no slot ever takes it over
        return ChosenSandbox(sandbox, running)

    def _program(self) -> Program:
        """Find or build the agent's Python for a local sandbox."""
        needs = self._needs
        if needs.dependencies:
            scripts = needs.dependencies.scripts()
            interpreter = environment(needs.dependencies, self._announce)
            return Program(interpreter, self._repo, needs.dependencies.import_paths(), scripts, needs.addresses)
        python = sys.executable
        if needs.interpreter:
            python = find_interpreter(needs.interpreter, self._repo)
        return Program(inspect_interpreter(python, self._repo), self._repo, addresses=needs.addresses)

    def _borrowed_packages(self) -> list[str]:
        if self._needs.dependencies:
            return []
        return borrowed_packages(self._needs.repo_archive)

    def _announce(self, activity: str) -> None:
        self._reporter.progress(activity, 0, 0)
