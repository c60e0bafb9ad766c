"""Run one stage of a draft with a model, from its start or from where it was left."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestrator.contract.load import Contract, contract_path
from orchestrator.contract.models import Role
from orchestrator.errors import Exit
from orchestrator.plugin.reporters import Reporter
from orchestrator.wording import count

from .changes import FileChange, write_changes
from .endpoint import ProviderFailed, choose
from .loop import Budget, Loop
from .model import Model
from .results import Drafted, Effort
from .saved import DraftStore, open_store
from .stages.base import Ask, Stage, StageContext
from .stages.contract import ContractStage
from .stages.scenarios import ScenariosStage
from .stages.world import WorldStage

_STAGES: dict[str, type[Stage]] = {"contract": ContractStage, "world": WorldStage, "scenarios": ScenariosStage}
_UNFINISHED = {
    "turn_limit": "the model did not finish in its turns (--max-turns)",
    "token_limit": "the model did not finish within its tokens (--max-tokens)",
    "stalled": "the model was stopped, as it kept getting nowhere",
}


@dataclass(frozen=True)
class DraftOptions:
    """What `orch draft` was asked to do."""

    stage: str
    repo: Path
    sandbox: str | None = None
    jobs: int | None = None
    model: str | None = None
    provider: str | None = None
    max_turns: int | None = None
    max_tokens: int | None = None
    restart: bool = False


class DraftSession:
    """One command's work on a draft. `work` is called once, and again for each correction that the user makes."""

    def __init__(self, options: DraftOptions, context: StageContext, store: DraftStore, said: str | None) -> None:
        self._options = options
        self._context = context
        self._store = store
        self._saved = store.saved
        self._model: Model | None = None

        stage_type = _STAGES[options.stage]
        contract = stage_type.first_contract(context)
        model_name = self._saved.model
        if said or not self._saved.ended:
            # The stage builds the worlds, and an error about a missing key should not have to wait for that.
            model_name = self._connect(contract).role.name
        self._stage = stage_type(context, contract, model_name)

    def work(self, said: str | None) -> Drafted:
        """Let the model work if there is anything for it to do, and return what the draft comes to."""
        failure = ""
        if said or self._needs_model():
            try:
                self._run_model(said)
            except ProviderFailed as error:
                failure = f"{error}\nThe draft is kept: the same command goes on with it."
        if self._saved.ended in _UNFINISHED:
            failure = f'{_UNFINISHED[self._saved.ended]}. The draft is kept: go on with  --say "go on"'

        drafted = self._stage.result()
        drafted.effort = self._effort()
        if failure:
            drafted.status = Exit.ERROR
            drafted.error = f"{failure}\n{drafted.error}".strip()
        return drafted

    def write(self, changes: list[FileChange]) -> None:
        """Write the changes, and remember each text, so that a later edit by the user can be told from it."""
        repo = self._context.repo
        write_changes(repo, changes)
        for change in changes:
            name = change.path.relative_to(repo).as_posix()
            if change.after is None:
                self._saved.written.pop(name, None)
            else:
                self._saved.written[name] = change.after
        self._store.save()

    def _needs_model(self) -> bool:
        if not self._saved.ended:
            return True
        if self._stage.result().changes:
            return False  # what was offered and not yet written is offered again as it is
        return self._saved.ended != "finished" or bool(self._stage.outstanding())

    def _connect(self, contract: Contract) -> Model:
        if self._model is None:
            last_used = None
            if self._saved.model:
                last_used = Role(name=self._saved.model, provider=self._saved.provider)
            endpoint, role = choose(contract, self._options.model, self._options.provider, last_used)
            self._model = Model(endpoint, role)
        return self._model

    def _run_model(self, said: str | None) -> None:
        model = self._connect(self._stage.contract)
        self._stage.model_name = model.role.name
        self._saved.model = model.role.name
        self._saved.provider = model.role.provider

        budget = Budget.of(self._stage.tool_count, self._options.max_turns, self._options.max_tokens)
        verb = "Going on" if self._saved.messages else "Drafting"
        self._context.reporter.note(
            f"{verb} with {model.role.name} at {model.endpoint.host}, for at "
            f"most {count(budget.turns, 'turn')} and {count(budget.tokens, 'token')}."
        )
        Loop(self._stage, model, self._store, self._context.reporter).run(budget, said)

    def _effort(self) -> Effort:
        effort = Effort(self._saved.model, stopped=self._saved.ended or "provider_failed")
        last_message = self._saved.messages[-1]
        if last_message.role == "model":
            effort.reply = last_message.text
        if self._model:
            effort.turns = self._model.turns
            effort.input_tokens = self._model.input_tokens
            effort.output_tokens = self._model.output_tokens
        return effort


@contextmanager
def drafting(options: DraftOptions, said: str | None, reporter: Reporter, ask: Ask | None) -> Iterator[DraftSession]:
    """Open the draft of one stage. Its lock and its sandboxes are held until the block ends."""
    repo = options.repo.resolve()
    contract_path(repo)  # raises for a mistyped folder, before .orch is made in it
    with open_store(repo, options.stage, options.restart) as store, ExitStack() as stack:
        context = StageContext(repo, options.sandbox, options.jobs, reporter, ask, store.saved, stack)
        yield DraftSession(options, context, store, said)
