"""LiveKit Agents 1.x."""

from dataclasses import dataclass

from library import tools
from livekit.agents import Agent, RunContext, function_tool

BOOK = {"type": "object", "properties": {"book_id": {"type": "integer"}}, "required": ["book_id"]}


@dataclass
class Caller:
    member: int


class Desk(Agent):
    def __init__(self):
        super().__init__(instructions="Lend books.")

    @function_tool(name="voice_lend")
    async def lend(self, context: RunContext[Caller], book_id: int):
        """Lends a book."""
        context.disallow_interruptions()
        await context.wait_for_playout()
        await context.session.say("One moment.")
        return tools.lend_book(book_id, context.userdata.member)


@function_tool(raw_schema={"name": "voice_raw", "description": "Finds a book.", "parameters": BOOK})
async def find(raw_arguments: dict[str, object]):
    return tools.find_book(raw_arguments.get("book_id"))


async def agent(message):
    await find(raw_arguments={"book_id": 12})
    return message
