"""CrewAI."""

import re

from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import BaseTool, tool
from library import tools
from pydantic import BaseModel


class Wish(BaseModel):
    book_id: int


class Lend(BaseTool):
    name: str = "crew_lend"
    description: str = "Lends a book."
    args_schema: type[BaseModel] = Wish

    def _run(self, book_id):
        return tools.lend_book(book_id, 2)


@tool("Lend a book")
def decorated(book_id: int) -> dict:
    """Lends a book."""
    return tools.lend_book(book_id, 2)


class Model(BaseLLM):
    def supports_function_calling(self):
        return False

    def call(self, messages, *args, **options):
        if not any("Observation: {" in one["content"] for one in messages):
            return 'Thought: lend it\nAction: crew_lend\nAction Input: {"book_id": 12}'
        said = "\n".join(one["content"] for one in messages if one["role"] == "user")
        return "Thought: done\nFinal Answer: heard " + "".join(re.findall(r"(?m)(?:^|: )([ab])$", said))


def agent():
    return Agent(
        role="desk", goal="Lend", backstory="A clerk.", llm=Model(model="scripted"), tools=[Lend()], cache=False
    )


def crew():
    desk = agent()
    return Crew(agents=[desk], tasks=[Task(description="{wish}", expected_output="Words", agent=desk)], cache=False)
