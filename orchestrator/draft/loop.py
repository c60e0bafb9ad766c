"""The loop that the stages share: the model acts, orch answers, and the stage says whether the work is done."""

from collections import Counter
from dataclasses import dataclass

from orchestrator.plugin.reporters import Reporter

from .actions import perform
from .model import Model
from .saved import Ending, Keeper, Message
from .stages.base import Stage

_MOST_TURNS = 200
_TOKENS_A_TURN = 25_000
_MOST_REQUESTS = 20  # in one turn
_LONGEST_ANSWER = 20_000
_REMINDERS = 2
_FRUITLESS = 8
_REPEATS = 3


@dataclass(frozen=True)
class Budget:
    """For each thing that the user says."""

    turns: int
    tokens: int

    @classmethod
    def of(cls, tools: int, turns: int | None, tokens: int | None) -> "Budget":
        turns = turns or min(20 + 4 * tools, _MOST_TURNS)
        return cls(turns, tokens or _TOKENS_A_TURN * min(turns, _MOST_TURNS))


class Loop:
    def __init__(self, stage: Stage, model: Model, keeper: Keeper, reporter: Reporter) -> None:
        self._stage, self._model, self._keeper, self._reporter = stage, model, keeper, reporter
        self._messages = keeper.saved.messages
        self._actions = {action.name: action for action in stage.actions()}
        self._seen: Counter[tuple[str, str, str]] = Counter()

    def run(self, budget: Budget, said: str | None) -> None:
        saved = self._keeper.saved
        saved.ended = ""
        self._answer_requests()  # those that an interruption left open
        # The first message is always today's, so the model never works from a stale picture.
        self._messages[:1] = [Message(role="orch", text=self._stage.private(self._stage.situation()))]
        if said:
            self._messages.append(Message(role="user", text=said))
        elif self._messages[-1].role == "model":
            self._messages.append(Message(role="orch", text=self._reminder()))
        self._keeper.save()
        saved.ended = self._turns(budget)
        self._keeper.save()

    def _add(self, message: Message) -> None:
        self._messages.append(message)
        self._keeper.save()

    def _reminder(self) -> str:
        return self._stage.private(f"Not done yet. {self._stage.outstanding()}\nGo on, or say why it cannot be done.")

    def _turns(self, budget: Budget) -> Ending:
        model, reminders, fruitless = self._model, 0, 0
        allowed = model.input_tokens + model.output_tokens + budget.tokens
        for turn in range(budget.turns):
            if model.input_tokens + model.output_tokens >= allowed:
                return "token_limit"
            self._reporter.progress(f"asking {model.role.name}", turn + 1, budget.turns)
            self._add(message := model.turn(self._stage.brief, self._messages, list(self._actions.values())))
            if message.requests:
                fruitless = 0 if self._answer_requests() else fruitless + 1
                if fruitless == _FRUITLESS:
                    return "stalled"
            elif reminders == _REMINDERS or not self._stage.outstanding():
                return "finished"
            else:
                reminders += 1
                self._add(Message(role="orch", text=self._reminder()))
        return "turn_limit"

    def _answer_requests(self) -> bool:
        """Whether any of them got somewhere: it was done, and is not one that the model keeps repeating."""
        asked = max((index for index, one in enumerate(self._messages) if one.role == "model"), default=None)
        if asked is None:
            return False
        answered, fruitful = {one.answers for one in self._messages[asked:]}, False
        for number, request in enumerate(self._messages[asked].requests):
            if request.id in answered:
                continue
            done, text = perform(self._actions, request) if number < _MOST_REQUESTS else (False, "too many at once")
            text = self._stage.private(text)
            if len(text) > _LONGEST_ANSWER:
                text = f"{text[:_LONGEST_ANSWER]}\n… cut off. Ask for less."
            if request.name == "submit" or (request.name == "ask_user" and not done):
                self._stage.tell(done, text)
            self._seen[request.name, request.arguments, text] += 1
            fruitful |= done and self._seen[request.name, request.arguments, text] < _REPEATS
            self._add(Message(role="result", answers=request.id, text=text if done else f"Rejected: {text}"))
        return fruitful
