"""The `mcp` kind: the repo's own MCP server, over stdio or streamable HTTP."""

import re
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from orchestrator.plugin import (
    Address,
    Duration,
    Kind,
    Options,
    Runtime,
    Sample,
    Store,
    WorldUnavailable,
    as_shell,
    hookimpl,
)


class McpOptions(Options):
    run: str = Field(pattern=r"\S")
    """The shell command that starts the server."""
    endpoint: str | None = None
    """The path at which it speaks streamable HTTP on `${port}`, such as /mcp. Without one, it speaks over stdio."""
    port: int | None = Field(None, gt=0, lt=65536)
    """The port on which it listens, if it cannot be told."""
    headers: dict[str, str] = {}
    """Sent with orch's own requests."""
    uses: list[str] = []
    """The worlds behind it."""
    listen: list[Address] = []
    """Hard-coded addresses at which the agent expects it."""
    start_time: Duration = 60
    """The seconds that it may take to start."""

    quoting = {"run": as_shell}

    @field_validator("uses", "listen", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("endpoint")
    @classmethod
    def _path(cls, endpoint: str | None) -> str | None:
        if endpoint is not None and not re.fullmatch(r"/[!-~]*", endpoint):
            raise ValueError(f"{endpoint} should be a path, such as /mcp")
        return endpoint

    @field_validator("headers")
    @classmethod
    def _sendable(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or re.search(r"[\r\n\0]", value):
                raise ValueError(f"the header {name!r} cannot be sent. Give a plain name, and a value on one line.")
        return headers

    @model_validator(mode="after")
    def _http_only(self) -> Self:
        if not self.endpoint and (given := next((key for key in ("port", "headers") if getattr(self, key)), None)):
            raise ValueError(f"{given} is for a server that speaks HTTP. Give its path as well:  endpoint: /mcp")
        if clash := next((one for one in self.listen if one.endswith(f":{self.port}")), None):
            raise ValueError(f"the server and orch cannot both listen at {clash}. Start the server on ${{port}}.")
        return self


class Mcp(Kind[McpOptions]):
    """The repo's own MCP server, over stdio or streamable HTTP."""

    id = "mcp"
    options_model = McpOptions
    placeholders = ("url", "port")
    runs_code = serves_tools = True

    def open(self, runtime: Runtime, baseline: Path | None) -> Store:
        from .store import McpStore

        self.diagnose()
        return McpStore(self.name, self.options, runtime, baseline)

    @classmethod
    def uses(cls, options: McpOptions) -> Sequence[str]:
        return options.uses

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
        if int(installed.partition(".")[0]) < 2:
            raise WorldUnavailable(
                "an mcp world needs version 2 of the MCP SDK in orch's own environment; the server may use any. "
                "Install it with:  pip install 'orch-sandbox[mcp]'"
            )
        return f"mcp {installed}"


@hookimpl
def orch_kinds() -> list[type[Mcp]]:
    return [Mcp]
