"""Draws a scenario: one to three tasks, each of one or more calls.

Tasks are independent, because no two share a customer or a row. They can therefore be done in any order, and a call
that is aimed at another task's row, or at a spare one, always leaves a different world.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from .apps import CUSTOMERS, App, customer_name
from .arguments import Argument, literal, right_and_other, saved
from .drawing import Draw
from .tables import SEEDED_ROWS
from .tools import Feature, Tool


@dataclass(frozen=True)
class Call:
    tool: Tool
    arguments: dict[str, Argument]
    others: dict[str, Argument] = field(default_factory=dict)
    """For some parameters, another argument with which the call also succeeds."""
    save: str = ""
    task: int = 0
    turn: int = 1
    fails: bool = False
    """Whether an agent makes it knowing that it will not succeed."""

    def given(self, name: str, argument: Argument) -> "Call":
        return replace(self, arguments=self.arguments | {name: argument})

    def as_step(self) -> dict[str, object]:
        arguments = {name: argument.written for name, argument in self.arguments.items()}
        step: dict[str, object] = {"call": self.tool.name, "args": arguments}
        if self.save:
            step["save"] = self.save
        return step


@dataclass(frozen=True)
class Scenario:
    name: str
    calls: tuple[Call, ...]
    setup: tuple[Call, ...]
    turns: int
    clock: str
    may_change: str
    """What the agent may do besides: "phone", "notes", "one note" or nothing."""
    checked_table: str
    """The table of an `inserted` check, if there is one."""
    bystander: Argument
    """The key of a customer whom no task concerns."""

    @property
    def kinds(self) -> set[str]:
        kinds = {kind for call in self.calls for kind in call.tool.kinds}
        keys = {
            "setup": self.setup,
            "several turns": self.turns > 1,
            "clock": self.clock,
            "may_change": self.may_change,
            "a check": self.checked_table,
            "saved results": any(call.save for call in self.calls),
        }
        return kinds | {f"scenario: {name}" for name, is_used in keys.items() if is_used}


def draw_instant(draw: Draw) -> str:
    """Not in the last minutes of a day, when a slow agent and the user would mean different days by "today"."""
    day = datetime(2021, 1, 1, tzinfo=UTC) + timedelta(days=draw.random.randrange(5000))
    return (day + timedelta(seconds=draw.random.randrange(86_400 - 600))).strftime("%Y-%m-%dT%H:%M:%SZ")


class _Tasks:
    """Draws the tasks of one scenario, and gives each its own customers and rows."""

    def __init__(self, draw: Draw, app: App) -> None:
        self._draw = draw
        self._app = app
        self._free_customers = draw.random.sample(range(SEEDED_ROWS, CUSTOMERS), CUSTOMERS - SEEDED_ROWS)
        self._free_rows = draw.random.sample(range(SEEDED_ROWS), SEEDED_ROWS)
        self._spare_customer = self._free_customers.pop()
        self._spare_row = self._free_rows.pop()
        self._new_rows: dict[str, list[Argument]] = {}
        self.bystander = self._key_of(self._free_customers.pop())
        self.setup: list[Call] = []

    def draw(self, feature: Feature, number: int) -> list[Call]:
        task = self._draw.weighted({self._on_a_new_row: 6, self._on_a_seeded_row: 3, self._on_a_set_up_row: 1.2})
        return [replace(call, task=number) for call in task(feature, f"row{number}")]

    def _key_of(self, customer: int) -> Argument:
        return literal(self._app.customers.seeds[customer])

    def _call(self, tool: Tool, key: Argument, other_key: Argument | None, save: str = "") -> Call:
        """A tool's first parameter says which row or customer it is about."""
        first, *rest = tool.parameters
        arguments = {first.name: key}
        others = {first.name: other_key} if other_key else {}
        for parameter in rest:
            arguments[parameter.name], others[parameter.name] = right_and_other(self._draw, parameter.sort)
        return Call(tool, arguments, others, save)

    def _create(self, feature: Feature, customer: int) -> Call:
        if feature.takes_name:
            spare = literal(customer_name(self._spare_customer))
            return self._call(feature.create, literal(customer_name(customer)), spare)
        return self._call(feature.create, self._key_of(customer), self._key_of(self._spare_customer))

    def _change(self, feature: Feature, row: Argument, other_row: Argument | None, *, may_delete: bool) -> list[Call]:
        tools = [feature.update, feature.top_up, feature.add_line, feature.delete if may_delete else None]
        tool = self._draw.one_of(*(tool for tool in tools if tool))
        times = self._draw.one_of(1, 2) if tool is feature.add_line else 1
        return [self._call(tool, row, other_row) for _ in range(times)]

    def _on_a_new_row(self, feature: Feature, name: str) -> list[Call]:
        customer = self._free_customers.pop()
        create = self._create(feature, customer)
        calls = []
        if not feature.takes_name and self._draw.chance(0.25):
            spare = literal(customer_name(self._spare_customer))
            calls.append(
                self._call(self._app.find_customer, literal(customer_name(customer)), spare, f"{name}_customer")
            )
            create = self._call(feature.create, saved(f"{name}_customer"), None)
        if self._draw.chance(0.6):
            return [*calls, create]
        earlier = self._new_rows.setdefault(feature.table.name, [])
        other_row = earlier[-1] if earlier else literal(feature.table.key.seeds[self._spare_row])
        earlier.append(saved(name))
        return [*calls, replace(create, save=name), *self._change(feature, saved(name), other_row, may_delete=False)]

    def _on_a_seeded_row(self, feature: Feature, name: str) -> list[Call]:
        seeds = feature.table.key.seeds
        row = literal(seeds[self._free_rows.pop()])
        return self._change(feature, row, literal(seeds[self._spare_row]), may_delete=True)

    def _on_a_set_up_row(self, feature: Feature, name: str) -> list[Call]:
        customer = self._free_customers.pop()
        decoy = self._free_customers.pop()
        self.setup += [self._create(feature, customer), self._create(feature, decoy)]
        find = self._call(feature.find, self._key_of(customer), self._key_of(decoy), name)
        return [find, *self._change(feature, saved(name), None, may_delete=True)]


def _draw_clock(draw: Draw) -> str:
    if "clock" in draw.without or draw.chance(0.8):
        return ""
    return draw.one_of(draw_instant(draw), "+31d", "+400d")


def draw_scenario(draw: Draw, app: App, name: str) -> Scenario:
    tasks = _Tasks(draw, app)
    count = draw.weighted({1: 5, 2: 4, 3: 1})
    feature = draw.one_of(*app.features)
    calls: list[Call] = []
    created = []
    for number in range(1, count + 1):
        calls += tasks.draw(feature, number)
        if any(call.tool is feature.create for call in calls):
            created.append(feature.table.name)
        if draw.chance(0.4):
            feature = draw.one_of(*app.features)

    turns = draw.weighted({1: 4, 2: 1})
    if turns == 2:  # the user first confirms everything, or asks for the last task later
        first_late_task = draw.one_of(1, count)
        calls = [replace(call, turn=2) if call.task >= first_late_task else call for call in calls]

    # SQLite may give a deleted row's key to a new one, and `inserted` then sees an update.
    deletes = any("call: delete" in call.tool.kinds for call in calls)
    return Scenario(
        name,
        tuple(calls),
        tuple(tasks.setup),
        turns,
        clock=_draw_clock(draw),
        may_change=draw.weighted({"": 17, "phone": 1, "notes": 1, "one note": 1}),
        checked_table=created[0] if created and not deletes and draw.chance(0.2) else "",
        bystander=tasks.bystander,
    )
