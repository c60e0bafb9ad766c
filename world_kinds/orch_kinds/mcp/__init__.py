"""The `mcp` kind: the repo's own MCP server, over stdio or streamable HTTP."""

from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from orchestrator.plugin import Address, Kind, Runtime, Sample, Store, WorldUnavailable, hookimpl

from .options import McpOptions


class Mcp(Kind[McpOptions]):
    """The repo's own MCP server, over stdio or streamable HTTP."""

    id = "mcp"
    options_model = McpOptions
    placeholders = ("url", "port")
    runs_code = True
    serves_tools = True

    def clock_obstacle(self) -> str:
        return ""

    def open(self, runtime: Runtime, baseline: Path | None) -> Store:
        from .store import McpStore

        self.diagnose()
        return McpStore(self.name, self.options, runtime, baseline)

    @classmethod
    def uses(cls, options: McpOptions) -> Sequence[str]:
        return options.uses

    @classmethod
    def bypass(cls, options: McpOptions, *, may_have_own_copy: bool) -> str:
        if options.port:
            return (
                f"Requests straight to port {options.port} are not recorded. "
                "Remove `port`, start it on ${port}, and give the address that the agent uses as `listen`."
            )
        if may_have_own_copy and not options.endpoint:
            return "An agent that is not in Python starts a copy that is not recorded. Have it connect to ${url}."
        return ""

    @classmethod
    def addresses(cls, options: McpOptions) -> Sequence[Address]:
        return options.listen

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        files = {"server.py": Path(__file__).with_name("inside_sample.py").read_text("utf-8")}
        tools = {"count": {"world": "sample", "example": {"step": 2}}}
        return [Sample({"run": "python server.py"}, files, tools)]

    @classmethod
    def diagnose(cls) -> str:
        try:
            installed = version("mcp")
        except PackageNotFoundError:
            installed = "0"
        major_version = int(installed.partition(".")[0])
        if major_version < 2:
            raise WorldUnavailable(
                "an mcp world needs version 2 of the MCP SDK in orch's own environment; the server may use any. "
                "Install it with:  pip install 'orch-sandbox[mcp]'"
            )
        return f"mcp {installed}"


@hookimpl
def orch_kinds() -> list[type[Mcp]]:
    return [Mcp]
