"""Schemas as they are sent to OpenAI and to Anthropic, with a loop of the repo's own."""

from library import tools

BOOK = {"type": "object", "properties": {"book_id": {"type": "integer"}}, "required": ["book_id"]}
OPENAI = [{"type": "function", "function": {"name": "openai_lend", "parameters": BOOK}}]
ANTHROPIC = [{"name": "other", "input_schema": {"type": "object"}}, {"name": "anthropic_lend", "input_schema": BOOK}]


def openai_lend(member, book_id):
    return tools.lend_book(book_id, member)


def execute(name, tool_input, member):
    if name != "anthropic_lend" or "book_id" not in tool_input:
        return {"error": "no such tool or book"}
    return tools.lend_book(tool_input["book_id"], member)


def agent(message):
    execute("anthropic_lend", {"book_id": 12}, 2)
    agent.heard = getattr(agent, "heard", "") + message
    return f"heard {agent.heard}"
