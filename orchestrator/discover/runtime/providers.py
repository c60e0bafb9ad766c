"""The providers of models that the gateway does not know by itself, and the variables that lead the agent to each."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from orchestrator.contract.models import default_providers
from orchestrator.registry import installed

from ..findings import Draft
from ..flow.source import Where
from ..flow.values import Setting

_KEY_VARIABLE = re.compile(r"([A-Za-z0-9_]+?)(_API)?_(KEY|TOKEN)")
_URL_SUFFIXES = ("BASE_URL", "API_BASE", "API_BASE_URL", "API_URL", "URL")
_PLAIN_URL = re.compile(r"https?://[^?@\s$]+")
# These clients read a base URL by themselves, so the repo's source never names the variable.
_CLIENT_URLS = {"GROQ_API_KEY": (["GROQ_BASE_URL", "GROQ_API_BASE"], "https://api.groq.com/openai/v1")}
_AZURE = {"api": "azure_openai", "url_env": "AZURE_OPENAI_ENDPOINT", "key_env": "AZURE_OPENAI_API_KEY"}


@dataclass(frozen=True)
class _BaseUrl:
    variable: str
    default: str
    where: Where


def write_providers(settings: Collection[Setting], client_keys: Mapping[str, Where], draft: Draft) -> None:
    """Write a provider for each key in `pass_env` that no default one uses. A library reads `client_keys` by itself."""
    defaults = default_providers(installed())
    served_keys = {provider.key_env for provider in defaults.values()}
    unknown_keys = []
    for key in draft.get("runtime", "pass_env"):
        if key in served_keys:
            continue
        if key == _AZURE["key_env"]:
            draft.put(("model", "providers", "azure"), dict(_AZURE), client_keys.get(key, "the Azure client"))
            continue
        prefix = _prefix(key)
        urls = [*_urls_in_source(prefix, settings), *_urls_of_client(key, client_keys)]
        if not urls or prefix.lower() in defaults:
            unknown_keys.append(key)
            continue
        variables = list(dict.fromkeys(url.variable for url in urls))
        provider = {"url_env": variables, "url": urls[0].default, "key_env": key}
        draft.put(("model", "providers", prefix.lower()), provider, urls[0].where)
    if unknown_keys:
        draft.ask(
            f"From which variable does the agent read the base URL of the model for {unknown_keys[0]}? "
            "If from none, name the model's host under runtime.allow_hosts instead, which serves live runs only.",
            f"model: {{providers: {{other: {{url_env: VARIABLE, url: URL, key_env: {unknown_keys[0]}}}}}}}",
        )


def _prefix(key: str) -> str:
    """Return `GROQ` for `GROQ_API_KEY`."""
    match = _KEY_VARIABLE.fullmatch(key)
    return match[1] if match else ""


def _urls_in_source(prefix: str, settings: Collection[Setting]) -> Iterator[_BaseUrl]:
    names = [f"{prefix}_{suffix}" for suffix in _URL_SUFFIXES]
    for setting in settings:
        if setting.name in names and _PLAIN_URL.fullmatch(setting.default_text):
            yield _BaseUrl(setting.name, setting.default_text, setting.where)


def _urls_of_client(key: str, client_keys: Mapping[str, Where]) -> list[_BaseUrl]:
    if key not in client_keys or key not in _CLIENT_URLS:
        return []
    variables, default = _CLIENT_URLS[key]
    return [_BaseUrl(variable, default, client_keys[key]) for variable in variables]
