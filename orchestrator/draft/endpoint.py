"""Chooses the model that drafts, and reaches it with errors that say what the user can do."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import urlsplit

from orchestrator.contract.load import Contract
from orchestrator.contract.models import Role, default_providers
from orchestrator.errors import InputError, OrchError
from orchestrator.formats.secrets import SHORTEST, hider
from orchestrator.models.client import ModelClient, RequestFailed
from orchestrator.models.exchange import Unanswerable
from orchestrator.models.live import Live
from orchestrator.models.providers import Upstream, upstreams
from orchestrator.plugin.models import ModelAnswer, ModelPrompt
from orchestrator.wording import show, suggest

_TIMEOUT = 600.0
_MAX_TOKENS = 8192
_MOST_MODELS_SHOWN = 12


class ProviderFailed(OrchError):
    def __init__(self, message: str, status: int | None = None, body: str = "") -> None:
        super().__init__(message)
        self.status = status
        """The status of the provider's answer, or None if it gave none."""
        self.body = body


class Endpoint:
    """A live provider. Its methods raise `ProviderFailed`."""

    def __init__(self, upstream: Upstream) -> None:
        self.host = upstream.host
        self._upstream = upstream
        self._client = ModelClient(upstream, Live({upstream.name: upstream}, lambda: _TIMEOUT).reply)

    def complete(self, role: Role, prompt: ModelPrompt) -> ModelAnswer:
        with self._explaining_failures():
            return self._client.complete(role, prompt, _MAX_TOKENS)

    def list_models(self) -> list[str]:
        with self._explaining_failures():
            return self._client.list_models()

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except Unanswerable as problem:
            raise ProviderFailed(str(problem)) from None
        except RequestFailed as failure:
            raise self._explain(failure) from None

    def _explain(self, failure: RequestFailed) -> ProviderFailed:
        reply = failure.reply
        if reply.failure == "unreachable":
            return ProviderFailed(failure.message)
        if reply.failure == "malformed":
            message = f"{self.host} did not answer as a model's API does. Check its base URL."
            return ProviderFailed(message, reply.status)
        body = self._hide_secrets(json.dumps(reply.body, ensure_ascii=False))
        message = f"{self.host} answered {reply.status} {show(body, 400)}"
        if reply.status in (401, 403):
            message += f" Check {self._upstream.key_variable or 'its key'}."
        return ProviderFailed(message, reply.status, body)

    def _hide_secrets(self, text: str) -> str:
        """Hide the key and the URL's password, also where the provider repeats them in some encoding."""
        label = self._upstream.key_variable or "KEY"
        secrets = [self._upstream.key, urlsplit(self._upstream.url).password or ""]
        return hider(*((secret, label) for secret in secrets if len(secret) >= SHORTEST))(text)


def choose(contract: Contract, model: str | None, provider: str | None, last: Role | None) -> tuple[Endpoint, Role]:
    """Return the provider and the model to draft with.

    The flags `model` and `provider` win, then ORCH_DRAFT_MODEL, the contract, and `last`, with which the draft began.
    """
    role = _choose_role(model or os.environ.get("ORCH_DRAFT_MODEL", ""), [contract.file.model.draft, last])
    if not provider and "provider" in role.model_fields_set:
        provider = role.provider

    upstream = _named_provider(provider, contract) if provider else _likeliest_provider(role.name, contract)
    endpoint = Endpoint(upstream)
    return endpoint, role.model_copy(update={"name": role.name or _only_model(endpoint), "provider": upstream.name})


def _choose_role(name: str, candidates: Sequence[Role | None]) -> Role:
    """Return the first candidate for the model of this name, or for any model if the name is empty."""
    for role in candidates:
        if role and name in ("", role.name):
            return role
    return Role.model_construct(name=name)


def _named_provider(name: str, contract: Contract) -> Upstream:
    known = upstreams(contract, {})
    if name not in known:
        raise InputError(f"there is no provider {name}. {suggest(name, known)}")
    if not _is_set_up(known[name]):
        raise _no_model([known[name]])
    return known[name]


def _likeliest_provider(model: str, contract: Contract) -> Upstream:
    def rank(upstream: Upstream) -> int:
        prefixes = tuple(upstream.protocol.model_prefixes)
        if model.startswith(prefixes):
            return 0
        if not prefixes:  # it may serve a model of any name
            return 1
        return 2

    known = upstreams(contract, {})
    ready = [upstream for upstream in known.values() if _is_set_up(upstream)]
    if not ready:
        raise _no_model([known[name] for name in default_providers(contract.reading.registry)])
    return min(ready, key=rank)


def _is_set_up(upstream: Upstream) -> bool:
    needs_key = upstream.is_default and upstream.key_variable
    return bool(upstream.url and (upstream.key or not needs_key))


def _no_model(candidates: Sequence[Upstream]) -> OrchError:
    keys = " or ".join(upstream.key_variable for upstream in candidates if upstream.key_variable)
    urls = " or ".join(upstream.url_variables[0] for upstream in candidates if upstream.url_variables)
    return OrchError(
        f"there is no model to draft with. Set {keys or 'its key'}, or for another server, {urls or 'its url'}."
    )


def _only_model(endpoint: Endpoint) -> str:
    """Return the server's only model. There is no default name, because names go out of date."""
    try:
        names = endpoint.list_models()
    except ProviderFailed as failure:
        if failure.status in (None, 401):
            raise
        names = []
    if len(names) == 1:
        return names[0]

    message = "name the model with --model NAME, or in orch.yaml:  model: {draft: NAME}"
    if names:
        message += f" {endpoint.host} has: {', '.join(names[:_MOST_MODELS_SHOWN])}"
    if len(names) > _MOST_MODELS_SHOWN:
        message += ", …"
    raise InputError(message)
