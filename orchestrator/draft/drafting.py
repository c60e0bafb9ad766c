"""One stage of a draft with a model, from its start or from where it was left."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestrator.contract.load import contract_path
from orchestrator.contract.models import Role
from orchestrator.errors import Exit
from orchestrator.plugin.reporters import Reporter
from orchestrator.wording import count

from .changes import FileChange, write_changes
from .endpoint import ProviderFailed, choose
from .loop import Budget, Loop
from .model import Model
from .results import Drafted, Effort
from .saved import Keeper, kept
from .stages.base import Ask, Desk, Stage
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
class Order:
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


class Drafting:
    def __init__(self, order: Order, stage: Stage, keeper: Keeper, said: str | None) -> None:
        self._order, self._stage, self._keeper, self._saved = order, stage, keeper, keeper.saved
        self._model: Model | None = None
        if said or not self._saved.ended:  # a missing key should not wait for the worlds to be built
            self._connect()
        stage.begin()

    def _connect(self) -> Model:
        if self._model is None:
            saved, order = self._saved, self._order
            last = Role(name=saved.model, provider=saved.provider) if saved.model else None
            self._model = Model(*choose(self._stage.contract, order.model, order.provider, last))
            self._stage.model = self._model.role.name
        return self._model

    def work(self, said: str | None) -> Drafted:
        """What was offered and not yet written is offered again as it is, unless the user has something to say."""
        saved, stage, failure = self._saved, self._stage, ""
        was_cut_short = saved.ended != "finished"
        if said or not saved.ended or (not stage.result().changes and (was_cut_short or stage.outstanding())):
            model = self._connect()
            saved.model, saved.provider = model.role.name, model.role.provider
            budget = Budget.of(stage.size, self._order.max_turns, self._order.max_tokens)
            stage.desk.reporter.note(
                f"{'Going on' if saved.messages else 'Drafting'} with {saved.model} at {model.endpoint.host}, for at "
                f"most {count(budget.turns, 'turn')} and {count(budget.tokens, 'token')}."
            )
            try:
                Loop(stage, model, self._keeper, stage.desk.reporter).run(budget, said)
            except ProviderFailed as error:
                failure = f"{error}\nThe draft is kept: the same command goes on with it."
        drafted = stage.result()
        last = saved.messages[-1]
        reply = last.text if last.role == "model" else ""
        effort = drafted.effort = Effort(saved.model, saved.ended or "provider_failed", reply)
        if used := self._model:
            effort.turns, effort.input_tokens, effort.output_tokens = used.turns, used.input_tokens, used.output_tokens
        if saved.ended in _UNFINISHED:
            failure = f'{_UNFINISHED[saved.ended]}. The draft is kept: go on with  --say "go on"'
        if failure:
            drafted.status, drafted.error = Exit.ERROR, f"{failure}\n{drafted.error}".strip()
        return drafted

    def write(self, changes: list[FileChange]) -> None:
        repo = self._stage.desk.repo
        write_changes(repo, changes)
        texts = {**self._saved.written, **{one.path.relative_to(repo).as_posix(): one.after for one in changes}}
        self._saved.written = {name: text for name, text in texts.items() if text is not None}
        self._keeper.save()


@contextmanager
def drafting(order: Order, said: str | None, reporter: Reporter, ask: Ask | None) -> Iterator[Drafting]:
    repo = order.repo.resolve()
    contract_path(repo)  # before .orch is made in a folder that is mistyped
    with kept(repo, order.stage, order.restart) as keeper, ExitStack() as stack:
        desk = Desk(repo, order.sandbox, order.jobs, reporter, ask, keeper.saved, stack)
        yield Drafting(order, _STAGES[order.stage](desk), keeper, said)
