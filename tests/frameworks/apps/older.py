"""What has since been renamed or removed: LangChain's executor, and the MCP SDK's FastMCP."""

from contextlib import asynccontextmanager

import fastmcp
from langchain.agents import AgentExecutor, create_tool_calling_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from library import tools
from mcp.server.fastmcp import Context, FastMCP


@tool
def lang_lend(book_id: int) -> dict:
    """Lends a book."""
    return tools.lend_book(book_id, 2)


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        heard = "".join(one.content for one in messages if one.type == "human")
        said = AIMessage("", tool_calls=[{"name": "lang_lend", "args": {"book_id": 12}, "id": heard}])
        said = AIMessage(f"heard {heard}") if messages[-1].type == "tool" else said
        return ChatResult(generations=[ChatGeneration(message=said)])


prompt = ChatPromptTemplate(
    [("placeholder", "{chat_history}"), ("human", "{input}"), ("placeholder", "{agent_scratchpad}")]
)
model = Model(messages=iter(()), disable_streaming=True)
executor = AgentExecutor(agent=create_tool_calling_agent(model, [lang_lend], prompt), tools=[lang_lend])


@asynccontextmanager
async def lifespan(server):
    yield {"member": 2}


official, fast = FastMCP("desk", lifespan=lifespan), fastmcp.FastMCP("desk", lifespan=lifespan)


@official.tool()
async def mcp_lend(book_id: int, ctx: Context) -> dict:
    await ctx.info("lending")
    return tools.lend_book(book_id, ctx.request_context.lifespan_context["member"])


@fast.tool
async def fast_lend(book_id: int, ctx: fastmcp.Context) -> dict:
    await ctx.info("lending")
    return tools.lend_book(book_id, ctx.request_context.lifespan_context["member"])
