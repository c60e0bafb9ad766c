"""Where the agent looks for its models, and where they really are."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from orchestrator.contract.load import Contract
from orchestrator.contract.models import BUILT_IN, Provider
from orchestrator.lease.egress import allows
from orchestrator.lease.programs import PLACEHOLDER

_MODEL_HOSTS = (
    *("api.openai.com", "api.anthropic.com", "openrouter.ai", "api.groq.com", "api.mistral.ai", "api.deepseek.com"),
    *("api.together.xyz", "api.x.ai", "api.fireworks.ai", "api.cerebras.ai", "api.cohere.com", "router.huggingface.co"),
    *("generativelanguage.googleapis.com", "openai.azure.com", "integrate.api.nvidia.com"),
)
_LOCAL_MODELS = (":11434", ":1234")  # Ollama and LM Studio


@dataclass(frozen=True)
class Upstream:
    api: str
    url: str
    variables: Sequence[str]
    key_name: str
    key: str
    """Empty if the user has none, or if it must not go to this URL."""
    is_default: bool
    direct: bool
    """Whether `allow_hosts` opens its host, so that the agent may mean to go there itself."""


def _upstream(name: str, own: Provider, contract: Contract, declared: Mapping[str, str]) -> Upstream:
    runtime, usual = contract.file.runtime, BUILT_IN.get(name, own)
    variables, key_name = [*dict.fromkeys([*usual.url_env, *own.url_env])], own.key_env or usual.key_env or ""
    users = next(filter(None, map(os.environ.get, variables)), None)
    repos = next(
        (url for one in variables if "://" in (url := declared.get(one, "")) and "placeholder" not in url), None
    )
    url = users or own.url or repos or usual.url or ""
    # An env file may name any host. The key follows it only if the contract hands that key out in any case.
    key = os.environ.get(key_name, "") if url != repos or url == usual.url or key_name in runtime.pass_env else ""
    hosts = [urlsplit(one).hostname or "" for one in (url, usual.url or "")]
    direct = any(allows(runtime.allow_hosts, host, 443) for host in hosts)
    api = own.api if "api" in own.model_fields_set else usual.api
    return Upstream(
        api, url.rstrip("/"), variables, key_name, key.strip(), url == usual.url and name in BUILT_IN, direct
    )


def upstreams(contract: Contract, declared: Mapping[str, str]) -> dict[str, Upstream]:
    """`declared` are the variables that the contract gives the agent."""
    providers = {**dict.fromkeys(BUILT_IN, Provider()), **contract.file.model.providers}
    return {name: _upstream(name, own, contract, declared) for name, own in providers.items()}


def key_names(contract: Contract) -> list[str]:
    return [one.key_name for one in upstreams(contract, {}).values() if one.key_name]


def base_path(upstream: Upstream) -> str:
    """OpenAI's SDKs expect the version in the base URL, and Anthropic's add it."""
    return "/v1" if upstream.api == "openai" else ""


def real_url(upstream: Upstream, path: str) -> str:
    """Some clients, such as Groq's, take a bare host for their base URL and add the provider's whole path."""
    rest, own = path.removeprefix(base_path(upstream)), urlsplit(upstream.url).path
    return upstream.url + (rest.removeprefix(own) if rest.startswith(f"{own}/") else rest)


def environment(contract: Contract, port: int, env: Mapping[str, str], worlds: Collection[int]) -> dict[str, str]:
    """What to lay over the agent's variables. One that leads to one of the `worlds`' ports is left to it."""
    found = upstreams(contract, env)
    named = any(one.key_name in env for one in found.values())
    laid: dict[str, str] = {}
    for name, one in found.items():
        if not any(f"127.0.0.1:{world}/" in f"{env.get(url, '')}/" for url in one.variables for world in worlds):
            laid |= dict.fromkeys(one.variables, f"http://127.0.0.1:{port}/{name}{base_path(one)}")
        # An agent may choose its provider by which key is set, so a contract that names some gets no others.
        given, real = env.get(one.key_name), os.environ.get(one.key_name, "")
        if one.key_name and (given in ("", real) or (given is None and not named)) and not (given and one.direct):
            laid[one.key_name] = PLACEHOLDER
    return laid


def model_host(blocked: Sequence[str], any_will_do: bool) -> str | None:
    """The first of the addresses that the sandbox blocked at which there is a model."""
    known = (one for one in blocked if one.partition(":")[0].endswith(_MODEL_HOSTS) or one.endswith(_LOCAL_MODELS))
    return next(known, blocked[0] if blocked and any_will_do else None)
