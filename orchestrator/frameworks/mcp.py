"""The MCP SDK's own server, and FastMCP."""

from pathlib import Path

from orchestrator.plugin import Framework

_HERE = Path(__file__).parent


class Mcp(Framework):
    id = "mcp"
    packages = ("mcp", "fastmcp")
    inside = (_HERE / "inside_reflection.py", _HERE / "inside_mcp.py")
    converts_arguments = True
    servers = ("FastMCP", "MCPServer", "Server")
    registrars = ("tool", "add_tool")
    contexts = ("Context",)
