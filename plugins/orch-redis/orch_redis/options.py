"""A redis world's keys in the contract."""

from typing import Literal

from orchestrator.plugin import Address, Options


class TableOptions(Options):
    keys: str | None = None
    """The keys that it holds, as a pattern such as `shop:order:*`. By default, those that start with its name."""
    type: Literal["string", "hash", "list", "set", "zset", "stream"] = "hash"
    fields: list[str] = []
    """The fields of its hashes or stream entries, for those that the baseline does not show."""
    database: int = 0


class RedisOptions(Options):
    image: str | None = None
    """The server's image. Only the Docker sandbox uses it; without one, the installed server runs."""
    listen: Address | None = None
    """A hard-coded address, such as localhost:6379, at which to answer too."""
    tables: dict[str, TableOptions] = {}
    """Tables that start empty, or that the text before a key's first colon does not tell apart."""
