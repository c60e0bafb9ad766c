"""Types of field that the contract and scenarios share."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from orchestrator.formats.durations import Duration
from orchestrator.plugin.checks import Text
from orchestrator.plugin.kinds import Options

from .reading import Written, expanded, written

FORMAT_VERSION = 1


class Section(Options):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_default(cls, data: Any) -> Any:
        """A key with nothing after it, as when its lines are commented out, is as good as absent."""
        if isinstance(data, dict):
            optional = {info.alias or name for name, info in cls.model_fields.items() if not info.is_required()}
            return {key: value for key, value in data.items() if value is not None or key not in optional}
        return data


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"{text} is not a regular expression: {error}") from None
    return text


def _bytes(value: Any) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([MG])I?B?", str(value).upper())
    size = int(float(match[1]) * (1 << {"M": 20, "G": 30}[match[2]])) if match else 0
    if size < 64 << 20:
        raise ValueError(f"{value} is not a size of at least 64MB, such as 512MB or 4GB")
    return size


def check_entry(value: str) -> str:
    if not re.fullmatch(r"[\w.-]+:[\w.]+", value) or value.partition(":")[0].endswith(".py"):
        module, _, name = value.partition(":") if ":" in value else value.rpartition(".")
        guess = f"{module.removesuffix('.py').replace('/', '.') or 'module'}:{name.strip(' ()') or 'function'}"
        raise ValueError(f"{value} is not of the form module:function. Did you mean {guess}?")
    return value


def _source(value: Any) -> Any:
    if isinstance(value, dict) and list(value) == ["value"]:
        return value
    if not isinstance(value, str):
        raise ValueError("should be module:factory, world:NAME, or {value: …} for a plain value")
    return value if value.startswith("world:") else check_entry(value)


def _version(value: int) -> int:
    if value != FORMAT_VERSION:
        raise ValueError(f"this orch reads version {FORMAT_VERSION}, not {value}. A later one needs a later orch.")
    return value


def listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _variables(value: dict[str, str]) -> dict[str, str]:
    for name, text in value.items():
        if not name or "=" in name or "\0" in name + text:
            raise ValueError(f"{name!r} cannot be an environment variable")
    return value


Pattern = Annotated[Text, AfterValidator(_pattern)]
Size = Annotated[int, BeforeValidator(_bytes, json_schema_input_type=str)]
Entry = Annotated[str, AfterValidator(check_entry)]
Version = Annotated[int, AfterValidator(_version)]
_Value = Annotated[dict[Literal["value"], Any], Field(min_length=1)]
Inject = dict[str, Annotated[Any, BeforeValidator(_source, json_schema_input_type=str | _Value)]]
Names = Annotated[list[Text], BeforeValidator(listed, json_schema_input_type=list[Text] | Text)]
Args = Annotated[Written[dict[str, Any]], written(expanded(dict[str, Any]), dict[str, Any])]
Variables = Annotated[dict[str, Text], AfterValidator(_variables)]
Env = Annotated[Written[dict[str, str]], written(expanded(Variables), Variables)]


class Limits(Section):
    time: Duration = 120.0
    """For the agent, over all its turns."""
    tool_time: Duration = 30.0
    """For one call of a tool."""
    tool_calls: int = Field(default=50, ge=0)
    """Calls in one trial."""
    model_calls: int = Field(default=100, ge=0)
    """The agent's requests to its model in one trial."""
    tokens: int = Field(default=2_000_000, ge=0)
    """Those that the agent's model reads and writes in one trial."""
    model_time: Duration = 600.0
    """All waiting for models in one trial. It does not count towards `time`."""
    turns: int = Field(default=10, ge=1)
    """The messages of a simulated user."""
    state_rows: int = Field(default=100_000, ge=0)
    """The largest table that `state()` reads whole."""
    query_time: Duration = 10.0
    """For one guarded query."""
    query_rows: int = Field(default=100_000, gt=0)
    """Rows in the answer to one guarded query."""
    check_time: Duration = 60.0
    """For one check, or one match of a regular expression in `refusals` or `claims`."""
    build_time: Duration = 600.0
    """For one `run`, `entry` or `python` step."""
    memory: Size = 4 << 30
    """For one sandbox, with the files that it holds in memory."""
    cpus: float = Field(default=2, ge=0.01)
    """For one Docker sandbox."""
    processes: int = Field(default=1024, ge=16)
    """Processes and threads in one sandbox."""

    def overridden(self, other: "Limits") -> "Limits":
        return self.model_copy(update=other.model_dump(exclude_unset=True))


def exactly_one(section: Options, what: str, keys: tuple[str, ...]) -> str:
    given = [key for key in keys if getattr(section, key) is not None]
    if len(given) != 1:
        given, keys = [key.rstrip("_") for key in given], tuple(key.rstrip("_") for key in keys)
        found = f"has both {' and '.join(given)}" if given else "has none"
        raise ValueError(f"{what} needs exactly one of {', '.join(keys)}; this one {found}")
    return given[0]
