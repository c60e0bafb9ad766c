"""The one list of a project's secrets."""

import os
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache

from orchestrator.formats.secret_values import is_secret, secret_parts
from orchestrator.formats.secrets import Secret, Secrets

from .load import Contract
from .models import default_providers

# orch uses these itself, and a URL in them may have a password.
_OWN_URLS = (
    *("ORCH_POSTGRES_URL", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    *("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"),
)

_Variables = tuple[tuple[str, str], ...]


def secrets_of(contract: Contract) -> Secrets:
    """Return the secrets with the values that they have now. It is cheap enough to call for each trial."""
    declared = list(contract.file.runtime.pass_env)
    urls = list(_OWN_URLS)
    for provider in (*default_providers(contract.reading.registry).values(), *contract.file.model.providers.values()):
        declared += [provider.key_env] if provider.key_env else []
        urls += provider.url_env
    for agent in contract.file.agents.values():
        declared += agent.environment if agent.external else []
    # The agent never gets the file's value of a variable in `pass_env`, so that is not the one to reveal.
    passed = contract.file.runtime.pass_env
    in_file = tuple((f"{name}.file" if name in passed else name, value) for name, value in contract.file_env.items())
    return _secrets(_from_environment(declared), _from_environment(urls), in_file, _written(contract))


def settings_named(contract: Contract, names: Collection[str]) -> Secrets:
    """Return what the contract now has in place of some secrets, even if that is only a harmless dummy."""
    settings = [*_with_parts(_written(contract)), *_with_parts(tuple(contract.file_env.items()))]
    return Secrets([secret for secret in settings if secret.name in names])


def _from_environment(names: Collection[str]) -> _Variables:
    return tuple((name, os.environ.get(name, "").strip()) for name in dict.fromkeys(names))


def _written(contract: Contract) -> _Variables:
    """Return the variables that orch.yaml itself sets."""
    sections = [contract.file.runtime.env, *(agent.env for agent in contract.file.agents.values())]
    settings: list[Mapping[str, str]] = [section.preview for section in sections if section]
    return tuple((name, str(value)) for section in settings for name, value in section.items())


def _parts_of(variables: _Variables, is_from_environment: bool = False) -> Iterator[Secret]:
    for name, value in variables:
        for part_name, part in secret_parts(value).items():
            yield Secret(f"{name}.{part_name}", part, is_from_environment)


def _with_parts(variables: _Variables) -> list[Secret]:
    return [*(Secret(name, value) for name, value in variables), *_parts_of(variables)]


@lru_cache(maxsize=8)
def _secrets(declared: _Variables, urls: _Variables, in_file: _Variables, written: _Variables) -> Secrets:
    """What is `declared` is secret whatever it looks like. orch.yaml is committed, so only its passwords are."""
    file_secrets = [Secret(name, value) for name, value in in_file if is_secret(name.removesuffix(".file"), value)]
    unused = [secret for secret in file_secrets if secret.name.endswith(".file")]
    # Of two names for one value, the first is the one that is shown.
    candidates = [secret for secret in file_secrets if secret not in unused]
    candidates += _parts_of(in_file + written)
    candidates += [Secret(name, value, is_from_environment=True) for name, value in declared]
    candidates += _parts_of(declared + urls, is_from_environment=True)
    found: dict[str, Secret] = {}
    for secret in candidates + unused:
        earlier = found.setdefault(secret.name, secret)
        if secret.value and secret.value != earlier.value:  # as when a key is both in the file and in the shell
            name = f"{secret.name}.{'shell' if secret.is_from_environment else len(found)}"
            found[name] = Secret(name, secret.value, secret.is_from_environment)
    return Secrets(list(found.values()))
