"""The keys of an `mcp` world."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from orchestrator.plugin import Address, Duration, Options, as_shell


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
        for key in ("port", "headers"):
            if getattr(self, key) and not self.endpoint:
                raise ValueError(f"{key} is for a server that speaks HTTP. Give its path as well:  endpoint: /mcp")
        return self

    @model_validator(mode="after")
    def _port_is_free(self) -> Self:
        for address in self.listen:
            if address.endswith(f":{self.port}"):
                raise ValueError(f"the server and orch cannot both listen at {address}. Start the server on ${{port}}.")
        return self
