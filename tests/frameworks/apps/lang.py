"""LangChain and LangGraph. As in each of these apps, the model borrows book 12 and then tells what it has heard."""

from dataclasses import dataclass
from typing import Annotated

from langchain.agents import create_agent
from langchain.tools import InjectedState, InjectedToolCallId, ToolRuntime, tool
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt
from library import tools


@dataclass
class Visit:
    member: int


@tool("lang_lend")
def lend(book_id: int, runtime: ToolRuntime[Visit]) -> dict:
    """Lends a book."""
    return tools.lend_book(book_id, runtime.context.member)


@tool
def lang_state(
    config: RunnableConfig, state: Annotated[dict, InjectedState], call: Annotated[str, InjectedToolCallId]
) -> str:
    """Tells what it was given."""
    return f"{config['configurable']['branch']} {state['messages']} {bool(call)}"


class Find(BaseTool):
    name: str = "lang_find"
    description: str = "Finds a book."

    def _run(self, book_id: int):
        return tools.find_book(book_id)

    async def _arun(self, book_id: int):
        return tools.find_book(book_id)


class Model(GenericFakeChatModel):
    wanted: str = "lang_lend"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        heard = "".join(one.content for one in messages if one.type == "human")
        said = AIMessage("", tool_calls=[{"name": self.wanted, "args": {"book_id": 12}, "id": heard}])
        if messages[-1].type == "tool":
            said = AIMessage([{"type": "text", "text": f"heard {heard}"}])
        return ChatResult(generations=[ChatGeneration(message=said)])


graph = create_agent(Model(messages=iter(())), [lend], context_schema=Visit)


def remembering():
    return create_agent(Model(messages=iter(()), wanted="lang_find"), [Find()], checkpointer=InMemorySaver())


def answer(prompt):
    Find().invoke({"book_id": 12})
    return AIMessage("heard " + "".join(one.content for one in prompt.messages if one.type == "human"))


chain = ChatPromptTemplate([("placeholder", "{chat_history}"), ("human", "{question}")]) | answer


def confirm(state):
    return {"messages": [AIMessage(f"you said {interrupt('sure?')}")]}


asking = StateGraph(MessagesState).add_node(confirm).set_entry_point("confirm").compile(InMemorySaver())
