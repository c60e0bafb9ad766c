"""pydantic-ai."""

from dataclasses import dataclass

from library import tools
from pydantic import BaseModel
from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel


class Desk:
    def lend(self, book_id, member):
        return tools.lend_book(book_id, member)


@dataclass
class Deps:
    member: int
    desk: Desk


class Wish(BaseModel):
    book_id: int


def model(messages, info):
    heard = "".join(part.content for one in messages for part in one.parts if part.part_kind == "user-prompt")
    answered = messages[-1].parts[-1].part_kind == "tool-return"
    return ModelResponse([TextPart(f"heard {heard}") if answered else ToolCallPart("typed_lend", {"book_id": 12})])


agent = Agent(FunctionModel(model), deps_type=Deps)


@agent.tool(name="typed_lend")
async def lend(run: RunContext[Deps], wish: Wish) -> dict:
    return run.deps.desk.lend(wish.book_id, run.deps.member)


def typed_whose(run: RunContext[int]) -> int:
    return run.deps
