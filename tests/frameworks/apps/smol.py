"""smolagents."""

import re

from library import tools
from smolagents import ChatMessage, CodeAgent, Model, Tool, ToolCallingAgent, tool


@tool
def smol_lend(book_id: int) -> dict:
    """Lends a book.

    Args:
        book_id: Which.
    """
    return tools.lend_book(book_id, 2)


class Lend(Tool):
    name, description, output_type = "smol_class", "Lends a book.", "object"
    inputs = {"book_id": {"type": "integer", "description": "Which."}}

    def forward(self, book_id):
        return tools.lend_book(book_id, 2)


def _heard(messages):
    return "heard " + "".join(re.findall(r"New task:\\n([ab])\b", str([one.content for one in messages])))


class Calling(Model):
    def generate(self, messages, **options):
        if "New task" in str(messages[-1].content[-1])[-40:]:
            return ChatMessage("assistant", '{"name": "smol_lend", "arguments": {"book_id": 12}}')
        return ChatMessage("assistant", f'{{"name": "final_answer", "arguments": {{"answer": "{_heard(messages)}"}}}}')


class Coding(Model):
    def generate(self, messages, **options):
        return ChatMessage("assistant", f"<code>smol_class(12)\nfinal_answer({_heard(messages)!r})</code>")


calling = ToolCallingAgent([smol_lend], Calling(), max_steps=3)
coding = CodeAgent([Lend()], Coding(), max_steps=3)
