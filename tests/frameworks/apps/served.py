"""The MCP SDK's server, and fastmcp's."""

from contextlib import asynccontextmanager

import fastmcp
from library import tools
from mcp.server.mcpserver import Context, MCPServer


@asynccontextmanager
async def lifespan(server):
    yield {"member": 2}


official = MCPServer("desk", lifespan=lifespan)
fast = fastmcp.FastMCP("desk", lifespan=lifespan)


@official.tool(name="mcp_lend")
async def lend(book_id: int, ctx: Context) -> dict:
    await ctx.info("lending")
    return tools.lend_book(book_id, ctx.request_context.lifespan_context["member"])


@fast.tool
async def fast_lend(book_id: int, ctx: fastmcp.Context) -> dict:
    await ctx.report_progress(1, 2)
    return tools.lend_book(book_id, ctx.lifespan_context["member"])
