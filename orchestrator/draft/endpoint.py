"""Which model drafts, and the official client that reaches it."""

import os
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from orchestrator.contract.load import Contract
from orchestrator.contract.models import Role
from orchestrator.errors import InputError, OrchError
from orchestrator.formats.secrets import SHORTEST, hider
from orchestrator.models.protocols.base import mapping, mappings
from orchestrator.models.providers import Upstream, upstreams
from orchestrator.wording import show, suggest

_PATIENCE = 600.0


class ProviderFailed(OrchError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Endpoint:
    provider: str
    upstream: Upstream

    @property
    def host(self) -> str:
        return urlsplit(self.upstream.url).netloc.rpartition("@")[2]

    @cached_property
    def _library(self) -> Any:
        return import_module(self.upstream.api)

    @cached_property
    def _client(self) -> Any:
        made = self._library.OpenAI if self.upstream.api == "openai" else self._library.Anthropic
        # With no key of ours, the library would take the user's key for another provider.
        return made(base_url=self.upstream.url, api_key=self.upstream.key or "none", timeout=_PATIENCE)

    def request(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """The library waits and tries again where a provider is busy."""
        path = "/v1" * (self.upstream.api == "anthropic") + path
        secrets = (self.upstream.key, urlsplit(self.upstream.url).password or "")
        hide = hider(*((one, self.upstream.key_name or "KEY") for one in secrets if len(one) >= SHORTEST))
        client = self._client
        try:
            return mapping(client.post(path, body=body, cast_to=object) if body else client.get(path, cast_to=object))
        except self._library.APIStatusError as error:
            fix = f" Check {self.upstream.key_name}." if error.status_code in (401, 403) else ""
            complaint = show(hide(error.response.text), 400)
            raise ProviderFailed(
                f"{self.host} answered {error.status_code} {complaint}{fix}", error.status_code
            ) from None
        except (self._library.APIError, ValueError) as error:
            raise ProviderFailed(hide(f"{self.host} gave no answer: {error.__cause__ or error}")) from None


def _is_set_up(upstream: Upstream) -> bool:
    return bool(upstream.url and (upstream.key or not upstream.is_default))


def choose(contract: Contract, model: str | None, provider: str | None, last: Role | None) -> tuple[Endpoint, Role]:
    """The flags win, then ORCH_DRAFT_MODEL, the contract, and `last`, with which the draft began."""
    known = upstreams(contract, {})
    name = model or os.environ.get("ORCH_DRAFT_MODEL", "")
    role = next(
        (one for one in (contract.file.model.draft, last) if one and name in ("", one.name)),
        Role.model_construct(name=name),
    )
    named = provider or (role.provider if "provider" in role.model_fields_set else "")
    if named and named not in known:
        raise InputError(f"there is no provider {named}. {suggest(named, known)}")
    likeliest = sorted(known, key=lambda one: role.name.startswith("claude") != (known[one].api == "anthropic"))
    chosen = named or next((one for one in likeliest if _is_set_up(known[one])), "")
    if not chosen or not _is_set_up(known[chosen]):
        wanted = [known[chosen]] if chosen else [known["openai"], known["anthropic"]]
        keys = " or ".join(one.key_name for one in wanted if one.key_name)
        urls = " or ".join(next(iter(one.variables)) for one in wanted if one.variables)
        raise OrchError(
            f"there is no model to draft with. Set {keys or 'its key'}, or for another server, {urls or 'its url'}."
        )
    if not find_spec(known[chosen].api):
        raise OrchError("drafting with a model needs an extra:  pip install 'orch-sandbox[draft]'")
    endpoint = Endpoint(chosen, known[chosen])
    return endpoint, role.model_copy(update={"name": role.name or _only_model(endpoint), "provider": chosen})


def _only_model(endpoint: Endpoint) -> str:
    """Names go out of date, so there is no default. A local server mostly has just one model."""
    try:
        names = [str(one.get("id")) for one in mappings(endpoint.request("/models").get("data"))]
    except ProviderFailed as failure:
        if failure.status in (0, 401):
            raise
        names = []
    if len(names) != 1:
        offered = f" {endpoint.host} has: {', '.join(names[:12])}{', …' * (len(names) > 12)}" * bool(names)
        raise InputError(f"name the model with --model NAME, or in orch.yaml:  model: {{draft: NAME}}{offered}")
    return names[0]
