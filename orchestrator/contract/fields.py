"""Types of field that the contract and scenarios share."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from orchestrator.formats.durations import Duration
from orchestrator.plugin.checks import Text
from orchestrator.plugin.kinds import Options

from .reading import Written, expanded, written

FORMAT_VERSION = 1
_BYTES_IN = {"M": 1 << 20, "G": 1 << 30}


class Section(Options):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_default(cls, data: Any) -> Any:
        """Drop each optional key that has nothing after it, as happens when its lines are commented out."""
        if not isinstance(data, dict):
            return data
        optional = {info.alias or name for name, info in cls.model_fields.items() if not info.is_required()}
        return {key: value for key, value in data.items() if value is not None or key not in optional}


def _check_pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"{text} is not a regular expression: {error}") from None
    return text


def _parse_size(value: Any) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([MG])I?B?", str(value).upper())
    size = 0
    if match:
        amount, unit = match.groups()
        size = int(float(amount) * _BYTES_IN[unit])
    if size < 64 * _BYTES_IN["M"]:
        raise ValueError(f"{value} is not a size of at least 64MB, such as 512MB or 4GB")
    return size


def check_entry(value: str) -> str:
    """Return `value` if it has the form module:function. Otherwise raise an error that guesses what was meant."""
    names_a_file = value.partition(":")[0].endswith(".py")
    if re.fullmatch(r"[\w.-]+:[\w.]+", value) and not names_a_file:
        return value
    if ":" in value:
        module, _, function = value.partition(":")
    else:
        module, _, function = value.rpartition(".")
    module = module.removesuffix(".py").replace("/", ".") or "module"
    function = function.strip(" ()") or "function"
    raise ValueError(f"{value} is not of the form module:function. Did you mean {module}:{function}?")


def _check_injected(value: Any) -> Any:
    if isinstance(value, dict) and list(value) == ["value"]:
        return value
    if not isinstance(value, str):
        raise ValueError("should be module:factory, world:NAME, or {value: …} for a plain value")
    if value.startswith("world:"):
        return value
    return check_entry(value)


def _check_version(value: int) -> int:
    if value != FORMAT_VERSION:
        raise ValueError(f"this orch reads version {FORMAT_VERSION}, not {value}. A later one needs a later orch.")
    return value


def listed(value: Any) -> Any:
    """Let a single value stand for a list of one."""
    return value if isinstance(value, list) else [value]


def _check_variables(value: dict[str, str]) -> dict[str, str]:
    for name, text in value.items():
        if not name or "=" in name or "\0" in name + text:
            raise ValueError(f"{name!r} cannot be an environment variable")
    return value


Pattern = Annotated[Text, AfterValidator(_check_pattern)]
Size = Annotated[int, BeforeValidator(_parse_size, json_schema_input_type=str)]
Entry = Annotated[str, AfterValidator(check_entry)]
Version = Annotated[int, AfterValidator(_check_version)]
_Value = Annotated[dict[Literal["value"], Any], Field(min_length=1)]
Inject = dict[str, Annotated[Any, BeforeValidator(_check_injected, json_schema_input_type=str | _Value)]]
Names = Annotated[list[Text], BeforeValidator(listed, json_schema_input_type=list[Text] | Text)]
Args = Annotated[Written[dict[str, Any]], written(expanded(dict[str, Any]), dict[str, Any])]
Variables = Annotated[dict[str, Text], AfterValidator(_check_variables)]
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
        """Return these limits, with those that `other` sets in their place."""
        return self.model_copy(update=other.model_dump(exclude_unset=True))


def exactly_one(section: Options, what: str, keys: tuple[str, ...]) -> str:
    """Return which of `keys` the section gives, and raise an error unless it gives exactly one."""
    given = [key for key in keys if getattr(section, key) is not None]
    if len(given) == 1:
        return given[0]
    # The field `from_` is written `from`.
    choices = ", ".join(key.rstrip("_") for key in keys)
    found = "none"
    if given:
        found = "both " + " and ".join(key.rstrip("_") for key in given)
    raise ValueError(f"{what} needs exactly one of {choices}; this one has {found}")
