"""`orch draft`: shows what is proposed, and writes it on consent. Anything else that the user says is a correction."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial

from orchestrator.draft.changes import FileChange, write_changes
from orchestrator.draft.drafting import Order, drafting
from orchestrator.draft.results import Drafted
from orchestrator.errors import InputError
from orchestrator.records.results import Report
from orchestrator.report.screen import GOOD, Screen
from orchestrator.report.terminal import Terminal
from orchestrator.wording import count

from .documents import empty_document
from .proposals import show_proposal
from .session import Session, session

__all__ = ["Order", "Talk", "draft_definitions", "draft_from_run", "draft_with_model"]


@dataclass(frozen=True)
class Talk:
    say: str | None
    yes: bool
    as_json: bool


class _Dialogue:
    def __init__(self, current: Session, order: Order, talk: Talk) -> None:
        self._current, self._repo, self._talk = current, order.repo.resolve(), talk
        self._screen, self.progress = Screen(current.for_people), Terminal(sys.stderr)
        # The user has to see both the diff and the question.
        self.has_user = sys.stdin is not None and all(one.isatty() for one in (sys.stdin, sys.stderr))

    def ask(self, question: str) -> str:
        self.progress.finish(Report())
        Screen(sys.stderr).line(("? ", "bold cyan"), question)
        print("> ", end="", file=sys.stderr, flush=True)
        return sys.stdin.buffer.readline().decode(errors="replace").strip()

    def offer(self, drafted: Drafted, write: Callable[[list[FileChange]], None], listens: bool = False) -> str:
        """Gives the user's correction, if it `listens` and there is one."""
        current, changes = self._current, drafted.changes
        self.progress.finish(Report())
        show_proposal(self._screen, drafted, self._repo)
        files = [{"file": os.path.relpath(one.path, self._repo), "diff": one.diff(self._repo)} for one in changes]
        lists = {key: value for key, value in asdict(replace(drafted, changes=[])).items() if isinstance(value, list)}
        assert current.document
        current.document |= {**lists, **asdict(drafted.effort), "changes": files}
        current.status, current.error = drafted.status, drafted.error
        answer = "yes" if self._talk.yes else ""
        if self.has_user and not answer and (changes or listens):
            self._screen.block(drafted.error, 0, "red")
            choices = f"Write {count(len(changes), 'file')}? [y/N]" if changes else "Press Enter to stop."
            answer = self.ask(choices + " Or say what to change." * listens)
        word = answer.lower().strip(".! ")
        if changes and word in ("y", "yes", "ok"):
            write(changes)
            current.document["written"] = True
            self._screen.line(
                GOOD,
                f" Wrote {', '.join(one['file'] for one in files) if len(files) < 4 else count(len(files), 'file')}.",
            )
        elif listens and word not in ("", "y", "yes", "ok", "n", "no", "q", "quit"):
            return answer
        elif changes:
            self._screen.line(
                "Nothing was written. To write this, run the command again with --yes"
                + (", and without --say or --restart." if listens else ".")
            )
        elif not drafted.error:
            self._screen.line("Nothing to change.")
        return ""


@contextmanager
def _dialogue(order: Order, talk: Talk) -> Iterator[_Dialogue]:
    with session(talk.as_json, **{**empty_document("draft"), "stage": order.stage}) as current:
        dialogue = _Dialogue(current, order, talk)
        try:
            yield dialogue
        finally:
            dialogue.progress.finish(Report())


def draft_with_model(order: Order, talk: Talk) -> None:
    said = os.fsencode(talk.say).decode(errors="replace") if talk.say else None
    with (
        _dialogue(order, talk) as dialogue,
        drafting(order, said, dialogue.progress, dialogue.ask if dialogue.has_user else None) as draft,
    ):
        while said := dialogue.offer(draft.work(said), draft.write, listens=True):
            pass


def _require_no_model(order: Order, talk: Talk, flag: str) -> None:
    if talk.say or order != Order(order.stage, order.repo, order.sandbox, order.jobs):
        raise InputError(f"{flag} uses no model, so it takes none of --say, --model, --provider, --max-… and --restart")


def draft_definitions(order: Order, talk: Talk, sources: Sequence[str]) -> None:
    from orchestrator.draft.definitions import from_definitions

    with _dialogue(order, talk) as dialogue:
        _require_no_model(order, talk, "--from")
        repo = order.repo.resolve()
        dialogue.offer(from_definitions(repo, sources), partial(write_changes, repo))


def draft_from_run(order: Order, talk: Talk, run: str, trial: str | None, name: str | None) -> None:
    from orchestrator.draft.from_run import from_run

    with _dialogue(order, talk) as dialogue:
        _require_no_model(order, talk, "--from-run")
        repo = order.repo.resolve()
        dialogue.offer(from_run(repo, run, trial, name, order.sandbox, dialogue.progress), partial(write_changes, repo))
