"""The providers of models that the gateway does not know by itself, and the variables that lead the agent to each."""

import re
from collections.abc import Collection, Iterable, Iterator

from orchestrator.contract.models import default_providers
from orchestrator.registry import installed

from .flow.source import Where
from .flow.values import Setting
from .found import Draft

_KEY = re.compile(r"([A-Za-z0-9_]+?)(_API)?_(KEY|TOKEN)")
_ENDINGS = ("BASE_URL", "API_BASE", "API_BASE_URL", "API_URL", "URL")
# Clients that read a base URL by themselves, so that the repo's source never names the variable.
_CLIENTS = {"GROQ_API_KEY": (["GROQ_BASE_URL", "GROQ_API_BASE"], "https://api.groq.com/openai/v1")}


def _ways(stem: str, settings: Iterable[Setting]) -> Iterator[tuple[list[str], str, Where | str]]:
    for setting in settings:
        url = setting.default.usual if setting.default else ""
        if setting.name in [f"{stem}_{ending}" for ending in _ENDINGS] and re.fullmatch(r"https?://[^?@\s$]+", url):
            yield [setting.name], url, setting.where


def write_providers(settings: Collection[Setting], clients: dict[str, Where], draft: Draft) -> None:
    """`clients` has the keys that a library reads by itself."""
    defaults = default_providers(installed())
    served = {provider.key_env for provider in defaults.values()}
    unknown = []
    for key in [one for one in draft.get("runtime", "pass_env") or () if one not in served]:
        stem = match[1] if (match := _KEY.fullmatch(key)) else ""
        ways = list(_ways(stem, settings))
        if key in clients and key in _CLIENTS:
            ways.append((*_CLIENTS[key], clients[key]))
        if not ways or stem.lower() in defaults:
            unknown.append(key)
            continue
        _, url, where = ways[0]
        variables = list(dict.fromkeys(name for names, _, _ in ways for name in names))
        draft.put(("model", "providers", stem.lower()), {"url_env": variables, "url": url, "key_env": key}, where)
    for key in unknown[:1]:
        draft.ask(
            f"From which variable does the agent read the base URL of the model for {key}? "
            "If from none, name the model's host under runtime.allow_hosts instead, which serves live runs only.",
            f"model: {{providers: {{other: {{url_env: VARIABLE, url: URL, key_env: {key}}}}}}}",
        )
