"""A sandbox that has been started, together with the link to it."""

from contextlib import ExitStack

from .base import Sandbox
from .link import Link


class RunningSandbox:
    """Starts a sandbox and connects to its supervisor. Whoever holds this object must close it."""

    def __init__(self, sandbox: Sandbox) -> None:
        with ExitStack() as stack:
            launched = stack.enter_context(sandbox.launch())
            self.link = Link(launched)
            self._stack = stack.pop_all()

    def close(self) -> None:
        """Destroy the sandbox. Closing it again does nothing."""
        self._stack.close()
