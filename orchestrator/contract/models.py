"""The contract's `model`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, StringConstraints, model_validator

from orchestrator.plugin.checks import Text
from orchestrator.records.results import Mode
from orchestrator.wording import suggest

from .fields import Names, Pattern, Section
from .runtime import RepoPath


class Provider(Section):
    url_env: Names = []
    """The variables from which the agent reads its base URL."""
    url: str | None = None
    """Its real base URL, unless one of those variables gives it in your own environment."""
    key_env: str | None = None
    """The variable that holds its key."""
    api: Literal["openai", "anthropic"] = "openai"
    """Whose protocol it speaks."""


BUILT_IN = {
    "openai": Provider(
        url_env=["OPENAI_BASE_URL", "OPENAI_API_BASE"], url="https://api.openai.com/v1", key_env="OPENAI_API_KEY"
    ),
    "anthropic": Provider(
        url_env=["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"],
        url="https://api.anthropic.com",
        key_env="ANTHROPIC_API_KEY",
        api="anthropic",
    ),
}


class Role(Section):
    name: Text
    provider: str = "openai"
    options: dict[str, Any] = {}
    """More fields for each request, such as a temperature."""


def _named(value: Any) -> Any:
    role = {"name": value} if isinstance(value, str) else value
    is_claude = isinstance(role, dict) and str(role.get("name")).startswith("claude")
    return {"provider": "anthropic", **role} if is_claude else role


_Role = Annotated[Role, BeforeValidator(_named, json_schema_input_type=Role | str)]


class Models(Section):
    mode: Mode = "live"
    """The default for `--model`."""
    recordings: RepoPath = "orch-recordings"
    """The folder in which they are kept."""
    ignore: list[Pattern] = []
    """Regular expressions for what may differ between a request and its recording, besides clocks and ids."""
    providers: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")], Provider] = {}
    """More providers, and changes to `openai` and `anthropic`."""
    user: _Role | None = None
    """The model that plays the user. By default, the agent's own."""
    judge: _Role | None = None
    """The model that answers `judge` checks. By default, the agent's own."""
    draft: _Role | None = None
    """The model that `orch draft` asks."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        known = {**BUILT_IN, **self.providers}
        for role in (self.user, self.judge, self.draft):
            if role and role.provider not in known:
                raise ValueError(f"there is no provider {role.provider}. {suggest(role.provider, known)}")
        if self.recordings.strip("./") in ("", "scenarios"):
            raise ValueError("recordings need a folder of their own, as it is kept out of the agent's copy")
        return self
