"""The loop that the stages share: the model acts, orch answers, and the stage says whether the work is done.

Turns cost money, so the draft is saved after every message. After an interruption, the requests that have no answer
yet are answered, and the model is not asked for them again.

A model's word that it is done is not enough: it is reminded while the stage has work outstanding. Nor can a model be
relied on to give up. The loop ends when the budget is spent, or when several turns in a row have got nowhere.
"""

from collections import Counter
from dataclasses import dataclass

from orchestrator.plugin.reporters import Reporter

from .actions import perform
from .model import Model
from .saved import ActionRequest, DraftStore, Ending, Message
from .stages.base import Stage

_MAX_TURNS = 200
_TOKENS_PER_TURN = 25_000
_MAX_REQUESTS_PER_TURN = 20
_MAX_ANSWER_LENGTH = 20_000
_MAX_REMINDERS = 2
_MAX_TURNS_WITHOUT_PROGRESS = 8
_MAX_REPEATS = 3


@dataclass(frozen=True)
class Budget:
    """What the model may spend on each thing that the user says."""

    turns: int
    tokens: int

    @classmethod
    def of(cls, tools: int, turns: int | None, tokens: int | None) -> "Budget":
        """Return the limits that the user gave, or else limits that grow with the number of tools."""
        turns = turns or min(20 + 4 * tools, _MAX_TURNS)
        tokens = tokens or _TOKENS_PER_TURN * min(turns, _MAX_TURNS)
        return cls(turns, tokens)


class Loop:
    def __init__(self, stage: Stage, model: Model, store: DraftStore, reporter: Reporter) -> None:
        self._stage = stage
        self._model = model
        self._store = store
        self._reporter = reporter
        self._messages = store.saved.messages
        self._actions = {action.name: action for action in stage.actions()}
        self._times_seen: Counter[tuple[str, str, str]] = Counter()
        """How often each action, with the same arguments, has had the same answer."""

    def run(self, budget: Budget, said: str | None) -> None:
        """Take turns until the work ends, and save how it ended."""
        saved = self._store.saved
        saved.ended = ""
        self._answer_open_requests()  # an interruption may have left some
        # The first message is written anew each time, so the model never works from a stale picture of the repo.
        self._messages[:1] = [Message(role="orch", text=self._stage.hide_secrets(self._stage.situation()))]
        if said:
            self._messages.append(Message(role="user", text=said))
        elif self._messages[-1].role == "model":
            self._messages.append(self._reminder())
        self._store.save()
        saved.ended = self._take_turns(budget)
        self._store.save()

    def _take_turns(self, budget: Budget) -> Ending:
        reminders = 0
        turns_without_progress = 0
        token_limit = self._tokens_used() + budget.tokens
        for turn in range(1, budget.turns + 1):
            if self._tokens_used() >= token_limit:
                return "token_limit"
            self._reporter.progress(f"asking {self._model.role.name}", turn, budget.turns)
            message = self._model.turn(self._stage.brief, self._messages, list(self._actions.values()))
            self._add(message)

            if not message.requests:
                if reminders == _MAX_REMINDERS or not self._stage.outstanding():
                    return "finished"
                reminders += 1
                self._add(self._reminder())
            elif self._answer_open_requests():
                turns_without_progress = 0
            else:
                turns_without_progress += 1
                if turns_without_progress == _MAX_TURNS_WITHOUT_PROGRESS:
                    return "stalled"
        return "turn_limit"

    def _tokens_used(self) -> int:
        return self._model.input_tokens + self._model.output_tokens

    def _add(self, message: Message) -> None:
        self._messages.append(message)
        self._store.save()

    def _reminder(self) -> Message:
        text = f"Not done yet. {self._stage.outstanding()}\nGo on, or say why it cannot be done."
        return Message(role="orch", text=self._stage.hide_secrets(text))

    def _answer_open_requests(self) -> bool:
        """Answer the open requests of the model's last message, and return whether any of them made progress."""
        model_turns = [index for index, message in enumerate(self._messages) if message.role == "model"]
        if not model_turns:
            return False
        last_turn, *later = self._messages[model_turns[-1] :]
        answered = {message.answers for message in later}

        made_progress = False
        for index, request in enumerate(last_turn.requests):
            if request.id in answered:
                continue
            if index < _MAX_REQUESTS_PER_TURN:
                done, answer = perform(self._actions, request)
            else:
                done, answer = False, "too many at once"
            made_progress |= self._record_answer(request, done, answer)
        return made_progress

    def _record_answer(self, request: ActionRequest, done: bool, answer: str) -> bool:
        """Add an answer to the history, and return whether the request was done and is not a mere repeat."""
        answer = self._stage.hide_secrets(answer)
        if len(answer) > _MAX_ANSWER_LENGTH:
            answer = f"{answer[:_MAX_ANSWER_LENGTH]}\n… cut off. Ask for less."
        if request.name == "submit" or (request.name == "ask_user" and not done):
            summary = answer.partition("\n")[0][:200]
            self._reporter.note(summary if done else f"Sent back: {summary}")
        self._add(Message(role="result", answers=request.id, text=answer if done else f"Rejected: {answer}"))

        exchange = (request.name, request.arguments, answer)
        self._times_seen[exchange] += 1
        return done and self._times_seen[exchange] < _MAX_REPEATS
