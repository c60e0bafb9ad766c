"""LiveKit Agents 0.x."""

from typing import Annotated

from library import tools
from livekit.agents import llm


class Desk(llm.FunctionContext):
    @llm.ai_callable(name="voice_lend", description="Lends a book.")
    def lend(self, book_id: Annotated[int, llm.TypeInfo(description="Which.")]):
        return tools.lend_book(book_id, 2)


def agent(message):
    Desk().ai_functions["voice_lend"].callable(book_id=12)
    return message
