"""A draft as it is stored in `.orch/drafts/` after every step, so that it can resume and take corrections."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from orchestrator.contract.document import shown
from orchestrator.errors import InputError
from orchestrator.formats.text import read_text
from orchestrator.sandbox.disk import state_folder, write_atomically

Ending = Literal["", "finished", "turn_limit", "token_limit", "stalled"]


class ActionRequest(BaseModel):
    """A model's call of one of the draft's actions."""

    id: str
    name: str
    arguments: str
    """The arguments as the model wrote them, which may not be JSON."""
    extra: dict[str, Any] = {}


class Message(BaseModel):
    role: Literal["user", "orch", "model", "result"]
    text: str = ""
    requests: list[ActionRequest] = []
    answers: str = ""
    """The id of the request whose result this is."""
    extra: dict[str, Any] = {}
    """What a provider wants to be given back, such as the model's reasoning."""


class SavedDraft(BaseModel):
    version: Literal[1] = 1
    model: str = ""
    provider: str = ""
    messages: list[Message] = []
    ended: Ending = ""
    """How the model's last stretch of work ended; empty if it was broken off."""
    proposal: dict[str, Any] = {}
    """What the stage has accepted."""
    base: str | None = None
    """The contract on which the proposal is laid."""
    written: dict[str, str] = {}
    """The files that this draft wrote, as it wrote them. One that has changed since is the user's."""

    @property
    def said(self) -> str:
        """All that the user has said."""
        return "\n".join(message.text for message in self.messages if message.role == "user")


class DraftStore:
    """The file that holds one stage's draft."""

    def __init__(self, path: Path, restart: bool) -> None:
        self._path = path
        self.saved = SavedDraft()
        if path.exists() and not restart:
            self.saved = _load(path)

    def save(self) -> None:
        write_atomically(self._path, self.saved.model_dump_json(indent=1))


def _load(path: Path) -> SavedDraft:
    try:
        return SavedDraft.model_validate_json(read_text(path))
    except (ValidationError, InputError):
        raise InputError(
            f"{shown(path)} is damaged, or was written by a later orch. Upgrade orch, or begin again with --restart."
        ) from None


@contextmanager
def open_store(repo: Path, stage: str, restart: bool) -> Iterator[DraftStore]:
    """Open a stage's draft. The stages share one lock, as they edit the same files."""
    folder = state_folder(repo) / "drafts"
    folder.mkdir(exist_ok=True)
    with (folder / ".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another `orch draft` is at work in {shown(repo)}. Let it end first.") from None
        yield DraftStore(folder / f"{stage}.json", restart)
