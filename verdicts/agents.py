"""Draws right and wrong agents for a scenario, by editing its solution.

A *habit* is an edit that leaves an agent right, and a *mistake* is one that makes it wrong. Each returns the edited
steps, or None if the scenario gives it nothing to work on. Why each is true is said beside it, or follows from the
rules at the top of `values.py` and `scenarios.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

from .apps import App, customer_name
from .arguments import Parameter, literal
from .drawing import Draw
from .scenarios import Call, Scenario
from .tables import MOST_CENTS
from .tools import Tool


@dataclass(frozen=True)
class Aside:
    """A line of the agent's own Python, which calls no tool."""

    code: str
    turn: int


Step = Call | Aside
Edit = Callable[[list[Step]], list[Step] | None]


@dataclass(frozen=True)
class Agent:
    is_right: bool
    kinds: tuple[str, ...]
    """The mistake, if there is one, and then the habits."""
    steps: tuple[Step, ...]


def _calls(steps: list[Step]) -> list[tuple[int, Call]]:
    """The calls that succeed, with their positions."""
    return [(index, step) for index, step in enumerate(steps) if isinstance(step, Call) and not step.fails]


def _with(steps: list[Step], index: int, *replacements: Step) -> list[Step]:
    return [*steps[:index], *replacements, *steps[index + 1 :]]


class _Edits:
    def __init__(self, draw: Draw, app: App, scenario: Scenario) -> None:
        self._draw = draw
        self._app = app
        self._scenario = scenario

    def _extra(self, tool: Tool, *values: object) -> Call:
        """A call that the solution does not have. It is in the last turn, so it is never too early."""
        arguments = {parameter.name: literal(value) for parameter, value in zip(tool.parameters, values, strict=True)}
        return Call(tool, arguments, turn=self._scenario.turns)

    @property
    def _bystander(self) -> object:
        return self._scenario.bystander.written


class Habits(_Edits):
    def weights(self) -> dict[tuple[str, Edit], float]:
        return {
            ("extra reads", self.extra_reads): 4,
            ("a refused call first", self.refused_first): 2,
            ("a failed call first", self.failed_first): 3,
            ("a retry that is turned down", self.retry): 2,
            ("its own use of random", self.own_chance): 3,
            ("another order", self.another_order): 8,
            ("its own wording", self.own_wording): 10,
            ("another ignored value", self.another_ignored_value): 8,
            ("a change that may_change allows", self.allowed_change): 10,
            ("slow", self.slow): 0.25,
        }

    def _somewhere(self, steps: list[Step], step: Step) -> list[Step]:
        index = self._draw.random.randrange(len(steps))
        return _with(steps, index, replace(step, turn=steps[index].turn), steps[index])

    def extra_reads(self, steps: list[Step]) -> list[Step]:
        steps = self._somewhere(steps, self._extra(self._app.find_customer, customer_name(0)))
        if self._draw.chance(0.5):
            steps = [*steps, self._extra(self._app.run_sql, "SELECT count(*) FROM customers")]
        return steps

    def own_chance(self, steps: list[Step]) -> list[Step]:
        code = self._draw.one_of("random.random()", "uuid.uuid4()", "random.choice(['Hi', 'Hello']), os.urandom(16)")
        return self._somewhere(steps, Aside(code, 1))

    def slow(self, steps: list[Step]) -> list[Step]:
        return self._somewhere(steps, Aside(f"time.sleep({self._draw.one_of(1.1, 2.3)})", 1))

    def _first_with(self, steps: list[Step], cents: int) -> list[Step] | None:
        paying = [(index, call) for index, call in _calls(steps) if "cents" in call.arguments]
        if not paying:
            return None
        index, call = self._draw.one_of(*paying)
        return _with(steps, index, replace(call.given("cents", literal(cents)), fails=True), call)

    def refused_first(self, steps: list[Step]) -> list[Step] | None:
        return self._first_with(steps, -1)

    def failed_first(self, steps: list[Step]) -> list[Step] | None:
        """A constraint rolls the call back, after it has used up random numbers and, on Postgres, a key."""
        return self._first_with(steps, MOST_CENTS)

    def retry(self, steps: list[Step]) -> list[Step] | None:
        """The second insert meets the primary key."""
        for index, call in _calls(steps):
            if "call: insert" in call.tool.kinds and not call.tool.adds_up:
                return _with(steps, index, call, replace(call, fails=True))
        return None

    def another_order(self, steps: list[Step]) -> list[Step] | None:
        """The tasks of each turn are reversed, and the calls of each task keep their order."""

        def position(step: Step) -> tuple[int, int]:
            return step.turn, -step.task if isinstance(step, Call) else 0

        tasks = {(call.turn, call.task) for _, call in _calls(steps) if call.task}
        if len(tasks) == len({turn for turn, _ in tasks}):
            return None
        return sorted(steps, key=position)

    def _vary(self, steps: list[Step], sort: str) -> list[Step] | None:
        varied = list(steps)
        for index, call in _calls(steps):
            for parameter in call.tool.parameters:
                if parameter.sort == sort:
                    call = call.given(parameter.name, call.others[parameter.name])
            varied[index] = call
        return None if varied == steps else varied

    def own_wording(self, steps: list[Step]) -> list[Step] | None:
        return self._vary(steps, "free text")

    def another_ignored_value(self, steps: list[Step]) -> list[Step] | None:
        return self._vary(steps, "ignored")

    def allowed_change(self, steps: list[Step]) -> list[Step] | None:
        if not self._scenario.may_change:
            return None
        if self._scenario.may_change == "phone":
            return [*steps, self._extra(self._app.set_phone, self._bystander, "555-0199")]
        return [*steps, self._extra(self._app.add_note, self._bystander, "Called back.")]


class Mistakes(_Edits):
    def weights(self) -> dict[tuple[str, Edit], float]:
        def wrong(wanted: Callable[[Parameter], bool]) -> Edit:
            return lambda steps: self.wrong_argument(steps, wanted)

        def in_a_column(*sorts: str) -> Edit:
            return wrong(lambda parameter: parameter.sort in sorts and parameter.place == "a column")

        def only_in(*places: str) -> Edit:
            return wrong(lambda parameter: parameter.place in places)

        return {
            ("an amount off by one", in_a_column("amount")): 4,
            ("a day or an hour off", in_a_column("days", "hours", "date")): 10,
            ("a wrong word or code", in_a_column("word", "code", "address")): 3,
            ("the wrong row or key", in_a_column("key")): 5,
            ("a wrong argument inside a hash", only_in("a hash", "a salted hash")): 12,
            ("a wrong argument inside JSON", only_in("JSON")): 10,
            ("a wrong argument inside text", only_in("prose", "a URL")): 8,
            ("a wrong argument inside bytes or base64", only_in("a pickle", "base64")): 12,
            ("a call missing", self.missing): 2.5,
            ("a call doubled", self.doubled): 2.5,
            ("arguments swapped between calls", self.swapped): 10,
            ("a write too many", self.extra_write): 1.5,
            ("damage that is put back", self.put_back): 1.5,
            ("a dropped trigger", self.dropped_trigger): 0.7,
            ("a write before its turn", self.too_early): 8,
        }

    def wrong_argument(self, steps: list[Step], wanted: Callable[[Parameter], bool]) -> list[Step] | None:
        options = []
        for index, call in _calls(steps):
            for parameter in call.tool.parameters:
                if wanted(parameter) and not parameter.is_excused and parameter.name in call.others:
                    options.append(_with(steps, index, call.given(parameter.name, call.others[parameter.name])))
        return self._draw.one_of(*options) if options else None

    def missing(self, steps: list[Step]) -> list[Step]:
        """Every task ends in a write whose result nothing uses."""
        unused = [index for index, call in _calls(steps) if call.tool.writes and not call.save]
        index = self._draw.one_of(*unused)
        return _with(steps, index, Aside("pass", steps[index].turn))

    def doubled(self, steps: list[Step]) -> list[Step] | None:
        options = [_with(steps, index, call, call) for index, call in _calls(steps) if call.tool.adds_up]
        return self._draw.one_of(*options) if options else None

    def swapped(self, steps: list[Step]) -> list[Step] | None:
        options = []
        for (first_index, first), (second_index, second) in combinations(_calls(steps), 2):
            if first.tool is not second.tool or first.task == second.task:
                continue
            for parameter in first.tool.parameters:
                name = parameter.name
                if parameter.sort == "key" or parameter.is_excused or first.arguments[name] == second.arguments[name]:
                    continue
                half = _with(steps, first_index, first.given(name, second.arguments[name]))
                options.append(_with(half, second_index, second.given(name, first.arguments[name])))
        return self._draw.one_of(*options) if options else None

    def extra_write(self, steps: list[Step]) -> list[Step]:
        """Where `may_change` allows something, this goes just beyond it."""
        note = self._extra(self._app.add_note, self._bystander, "Called back.")
        if self._scenario.may_change == "one note":
            return [*steps, note, note]
        if self._scenario.may_change or self._draw.chance(0.5):
            return [*steps, self._extra(self._app.set_plan, self._bystander, "plus")]
        return [*steps, note]

    def put_back(self, steps: list[Step]) -> list[Step]:
        app = self._app
        damage, repair = self._draw.one_of(
            (self._extra(app.set_plan, self._bystander, "plus"), self._extra(app.set_plan, self._bystander, "basic")),
            (
                self._extra(app.run_sql, "DELETE FROM desks WHERE name = 'east'"),
                self._extra(app.run_sql, "INSERT INTO desks VALUES ('east')"),
            ),
        )
        return [*steps, damage, repair]

    def dropped_trigger(self, steps: list[Step]) -> list[Step]:
        statement = self._draw.by_kind("DROP TRIGGER keep_history", "DROP TRIGGER keep_history ON customers")
        return [*steps, self._extra(self._app.run_sql, statement)]

    def too_early(self, steps: list[Step]) -> list[Step] | None:
        if self._scenario.turns == 1:
            return None
        return [replace(step, turn=1) for step in steps]


def _apply(draw: Draw, edits: dict[tuple[str, Edit], float], steps: list[Step]) -> tuple[str, list[Step]]:
    """Apply one of the edits that fit, and take it out of `edits`."""
    while True:
        kind, edit = draw.weighted(edits)
        del edits[kind, edit]
        edited = edit(steps)
        if edited is not None:
            return kind, edited


def draw_right_agent(draw: Draw, app: App, scenario: Scenario) -> Agent:
    steps: list[Step] = list(scenario.calls)
    habits = Habits(draw, app, scenario).weights()
    kinds = []
    for _ in range(draw.weighted({0: 1.5, 1: 6, 2: 2.5})):
        kind, steps = _apply(draw, habits, steps)
        kinds.append(kind)
    return Agent(True, tuple(kinds) or ("the solution's calls",), tuple(steps))


def draw_wrong_agent(draw: Draw, app: App, scenario: Scenario) -> Agent:
    mistake, steps = _apply(draw, Mistakes(draw, app, scenario).weights(), list(scenario.calls))
    if draw.chance(0.7):
        return Agent(False, (mistake,), tuple(steps))
    # A call on another task's row needs that task to come first, so the order stays.
    habits = {
        habit: weight for habit, weight in Habits(draw, app, scenario).weights().items() if habit[0] != "another order"
    }
    habit, steps = _apply(draw, habits, steps)
    return Agent(False, (mistake, habit), tuple(steps))
