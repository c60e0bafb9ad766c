"""Writes lines for people. Whatever a line holds stays text: it is never markup, an escape code or a CI command."""

import re
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.console import Console
    from rich.status import Status

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CI_COMMAND = re.compile(r"(?m)^(\s*):(?=:)|#(?=#(?:vso|teamcity)?\[)")

Styled = tuple[str, str]
"""Text and its style."""

GOOD: Styled = ("✓", "green")
BAD: Styled = ("✗", "bold red")
DOUBT: Styled = ("!", "yellow")


def harmless(text: str) -> str:
    """Spell out control characters, and break up whatever a CI system would obey as a command."""
    text = _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return _CI_COMMAND.sub(lambda match: match[0] + " ", text)


class Screen:
    """Colour and a progress line on a terminal; plain lines anywhere else."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._console: Console | None = None
        self._status: Status | None = None
        if stream.isatty():
            from rich import console

            self._console = console.Console(file=stream, highlight=False, markup=False, emoji=False, soft_wrap=True)

    def line(self, *parts: str | Styled) -> None:
        """Write the parts as one line."""
        pairs = []
        for part in parts:
            text, style = (part, "") if isinstance(part, str) else part
            pairs.append((harmless(text), style))
        if self._console:
            from rich.text import Text

            self._console.print(Text.assemble(*pairs))
        else:
            print("".join(text for text, _ in pairs).rstrip(), file=self._stream, flush=True)

    def block(self, text: str, indent: int, style: str = "") -> None:
        """Write each line of the text, indented. Empty text writes nothing."""
        if not text:
            return
        for line in text.split("\n"):
            self.line((" " * indent + line, style))

    def working(self, text: str) -> None:
        """Show the text on the progress line, if there is a terminal."""
        if self._console and self._console.is_interactive:
            from rich.text import Text

            if self._status is None:
                self._status = self._console.status("")
                self._status.start()
            self._status.update(Text(harmless(text), "dim"))

    def idle(self) -> None:
        """Remove the progress line."""
        if self._status:
            self._status.stop()
            self._status = None
