"""The contract's `model` section."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, StringConstraints, ValidationInfo, field_validator, model_validator

from orchestrator.plugin.checks import Text
from orchestrator.records.results import Mode
from orchestrator.registry import Registry
from orchestrator.wording import suggest

from .fields import Names, Pattern, Section
from .runtime import RepoPath

_DEFAULT_API = "openai"


def _registry(info: ValidationInfo) -> Registry:
    assert info.context is not None
    registry: Registry = info.context["reading"].registry
    return registry


class Provider(Section):
    url_env: Names = []
    """The variables from which the agent reads its base URL."""
    url: str | None = None
    """Its real base URL, unless one of those variables gives it in your own environment."""
    key_env: str | None = None
    """The variable that holds its key."""
    api: str = _DEFAULT_API
    """The protocol that it speaks."""

    @field_validator("api")
    @classmethod
    def _is_installed(cls, api: str, info: ValidationInfo) -> str:
        protocols = _registry(info).protocols
        if api not in protocols:
            raise ValueError(f"no protocol {api} is installed. {suggest(api, protocols)}")
        return api


def default_providers(registry: Registry) -> dict[str, Provider]:
    """Return the providers that the installed protocols bring with them, which need no entry in the contract."""
    providers = {}
    for name, protocol in registry.protocols.items():
        if protocol.url_variables:
            providers[name] = Provider.model_construct(
                url_env=list(protocol.url_variables), url=protocol.default_url, key_env=protocol.key_variable, api=name
            )
    return providers


class Role(Section):
    name: Text
    provider: str = _DEFAULT_API
    options: dict[str, Any] = {}
    """More fields for each request, such as a temperature."""


def _complete_role(value: Any, info: ValidationInfo) -> Any:
    """Accept a model's name alone, and infer the provider from the name where none is given."""
    role = {"name": value} if isinstance(value, str) else value
    if not isinstance(role, dict):
        return role
    registry = _registry(info)
    for provider in default_providers(registry):
        if str(role.get("name")).startswith(tuple(registry.protocols[provider].model_prefixes)):
            return {"provider": provider, **role}
    return role


_Role = Annotated[Role, BeforeValidator(_complete_role, json_schema_input_type=Role | str)]


class Models(Section):
    mode: Mode = "live"
    """The default for `--model`."""
    recordings: RepoPath = "orch-recordings"
    """The folder in which recordings are kept."""
    ignore: list[Pattern] = []
    """Regular expressions for what may differ between a request and its recording, besides clocks and ids."""
    providers: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")], Provider] = {}
    """More providers, and changes to those that come with a protocol, such as `openai` and `anthropic`."""
    user: _Role | None = None
    """The model that plays the user. By default, the agent's own."""
    judge: _Role | None = None
    """The model that answers `judge` checks. By default, the agent's own."""
    draft: _Role | None = None
    """The model that `orch draft` asks."""

    @model_validator(mode="after")
    def _check_providers_and_folder(self, info: ValidationInfo) -> Self:
        for role in (self.user, self.judge, self.draft):
            if role is None:
                continue
            known = default_providers(_registry(info)) | self.providers
            if role.provider not in known:
                raise ValueError(f"there is no provider {role.provider}. {suggest(role.provider, known)}")
        if self.recordings.strip("./") in ("", "scenarios"):
            raise ValueError("recordings need a folder of their own, as it is kept out of the agent's copy")
        return self
