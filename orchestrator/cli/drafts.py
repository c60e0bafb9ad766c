"""`orch draft`: shows what is proposed, and writes it on consent. Anything else that the user says is a correction."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial

from orchestrator.draft.changes import FileChange, write_changes
from orchestrator.draft.drafting import DraftOptions, drafting
from orchestrator.draft.results import Drafted
from orchestrator.errors import InputError
from orchestrator.records.results import Report
from orchestrator.report.screen import GOOD, Screen
from orchestrator.report.terminal import Terminal
from orchestrator.wording import count

from .documents import empty_document
from .proposals import show_proposal
from .session import Session, session

__all__ = ["DraftOptions", "Interaction", "draft_definitions", "draft_from_run", "draft_with_model"]

_CONSENT = ("y", "yes", "ok")
_REFUSAL = ("", "n", "no", "q", "quit")


@dataclass(frozen=True)
class Interaction:
    """The options for how a draft deals with its user: `--say`, `--yes` and `--json`."""

    say: str | None
    yes: bool
    as_json: bool


class _Dialogue:
    """Shows the user each proposal, and acts on the answer."""

    def __init__(self, current: Session, options: DraftOptions, interaction: Interaction) -> None:
        self._current = current
        self._repo = options.repo.resolve()
        self._interaction = interaction
        self._screen = Screen(current.for_people)
        self.progress = Terminal(sys.stderr)
        # The user has to see both the diff and the question.
        self.has_user = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()

    def clear_progress(self) -> None:
        self.progress.finish(Report())

    def ask(self, question: str) -> str:
        self.clear_progress()
        Screen(sys.stderr).line(("? ", "bold cyan"), question)
        print("> ", end="", file=sys.stderr, flush=True)
        return sys.stdin.buffer.readline().decode(errors="replace").strip()

    def offer(
        self, drafted: Drafted, write: Callable[[list[FileChange]], None], takes_corrections: bool = False
    ) -> str:
        """Show the proposal, and write it if the user agrees. Return the user's correction, or empty text."""
        self.clear_progress()
        show_proposal(self._screen, drafted, self._repo)
        self._record(drafted)

        answer = self._answer(drafted, takes_corrections)
        word = answer.lower().strip(".! ")
        if takes_corrections and word not in _CONSENT and word not in _REFUSAL:
            return answer
        if not drafted.changes:
            if not drafted.error:
                self._screen.line("Nothing to change.")
        elif word in _CONSENT:
            write(drafted.changes)
            self._note_written(drafted.changes)
        else:
            advice = "run the command again with --yes"
            if takes_corrections:
                advice += ", and without --say or --restart"
            self._screen.line(f"Nothing was written. To write this, {advice}.")
        return ""

    def _record(self, drafted: Drafted) -> None:
        """Put the proposal into the command's JSON document, and take on its status."""
        document = self._current.document
        assert document
        for key, value in asdict(replace(drafted, changes=[])).items():
            if isinstance(value, list):
                document[key] = value
        document.update(asdict(drafted.effort))
        document["changes"] = [
            {"file": self._file_name(change), "diff": change.diff(self._repo)} for change in drafted.changes
        ]
        self._current.status = drafted.status
        self._current.error = drafted.error

    def _answer(self, drafted: Drafted, takes_corrections: bool) -> str:
        if self._interaction.yes:
            return "yes"
        has_a_choice = bool(drafted.changes) or takes_corrections
        if not (self.has_user and has_a_choice):
            return ""
        self._screen.block(drafted.error, 0, "red")
        question = "Press Enter to stop."
        if drafted.changes:
            question = f"Write {count(len(drafted.changes), 'file')}? [y/N]"
        if takes_corrections:
            question += " Or say what to change."
        return self.ask(question)

    def _note_written(self, changes: list[FileChange]) -> None:
        assert self._current.document
        self._current.document["written"] = True
        files = count(len(changes), "file")
        if len(changes) <= 3:
            files = ", ".join(self._file_name(change) for change in changes)
        self._screen.line(GOOD, f" Wrote {files}.")

    def _file_name(self, change: FileChange) -> str:
        return os.path.relpath(change.path, self._repo)


@contextmanager
def _dialogue(options: DraftOptions, interaction: Interaction) -> Iterator[_Dialogue]:
    document = empty_document("draft") | {"stage": options.stage}
    with session(interaction.as_json, document) as current:
        dialogue = _Dialogue(current, options, interaction)
        try:
            yield dialogue
        finally:
            dialogue.clear_progress()


def draft_with_model(options: DraftOptions, interaction: Interaction) -> None:
    said = None
    if interaction.say:  # a command line can hold bytes that are not text, which no model would accept
        said = os.fsencode(interaction.say).decode(errors="replace")
    with _dialogue(options, interaction) as dialogue:
        ask = dialogue.ask if dialogue.has_user else None
        with drafting(options, said, dialogue.progress, ask) as draft:
            while True:
                said = dialogue.offer(draft.work(said), draft.write, takes_corrections=True)
                if not said:
                    break


def _require_no_model(options: DraftOptions, interaction: Interaction, flag: str) -> None:
    without_model_options = DraftOptions(options.stage, options.repo, options.sandbox, options.jobs)
    if interaction.say or options != without_model_options:
        raise InputError(f"{flag} uses no model, so it takes none of --say, --model, --provider, --max-… and --restart")


def draft_definitions(options: DraftOptions, interaction: Interaction, sources: Sequence[str]) -> None:
    from orchestrator.draft.definitions import from_definitions

    with _dialogue(options, interaction) as dialogue:
        _require_no_model(options, interaction, "--from")
        repo = options.repo.resolve()
        dialogue.offer(from_definitions(repo, sources), partial(write_changes, repo))


def draft_from_run(
    options: DraftOptions, interaction: Interaction, run: str, trial: str | None, name: str | None
) -> None:
    from orchestrator.draft.from_run import from_run

    with _dialogue(options, interaction) as dialogue:
        _require_no_model(options, interaction, "--from-run")
        repo = options.repo.resolve()
        drafted = from_run(repo, run, trial, name, options.sandbox, dialogue.progress)
        dialogue.offer(drafted, partial(write_changes, repo))
