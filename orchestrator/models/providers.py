"""Where the agent looks for its models, and where they really are."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from orchestrator.contract.load import Contract
from orchestrator.contract.models import Provider, default_providers
from orchestrator.lease.egress import allows
from orchestrator.lease.programs import PLACEHOLDER
from orchestrator.plugin.models import ModelProtocol, ModelRequest
from orchestrator.records.results import Speaker
from orchestrator.registry import installed

from .exchange import RoutedRequest

# Hosts of well-known providers that no installed protocol may name. They serve only to explain a blocked connection.
_OTHER_MODEL_HOSTS = (
    "api.cerebras.ai",
    "api.cohere.com",
    "api.deepseek.com",
    "api.fireworks.ai",
    "api.groq.com",
    "api.mistral.ai",
    "api.together.xyz",
    "api.x.ai",
    "generativelanguage.googleapis.com",
    "integrate.api.nvidia.com",
    "openai.azure.com",
    "openrouter.ai",
    "router.huggingface.co",
)
_LOCAL_MODEL_PORTS = (":11434", ":1234")  # Ollama and LM Studio


@dataclass(frozen=True)
class Upstream:
    """A provider as it is set up for this run, by its protocol, the contract and the user's environment."""

    name: str
    protocol: ModelProtocol
    """The protocol that its `api` names. That decides its base path, its key's header and orch's own requests."""
    other_protocols: Sequence[ModelProtocol]
    """The rest of those installed. One server often speaks several, as OpenAI's and most local ones do."""
    url: str
    """Its real base URL."""
    url_variables: Sequence[str]
    key_variable: str
    key: str
    """Empty if the user has no key, or if it must not go to this URL."""
    is_default: bool
    """True if `url` is the protocol's own default, which is sure to need a key."""
    is_allowed_host: bool
    """True if `allow_hosts` opens its host, so that the agent may mean to go there by itself."""

    @property
    def host(self) -> str:
        """The host and port of `url`, without any user name or password."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def route(self, request: ModelRequest, by: Speaker = "agent") -> RoutedRequest:
        """Return the request together with the protocol that reads it."""
        protocol = self._protocol_for(request)
        return RoutedRequest(
            request.path, request.body, request.method, request.headers, provider=self.name, protocol=protocol, by=by
        )

    def _protocol_for(self, request: ModelRequest) -> ModelProtocol:
        protocols = [self.protocol, *self.other_protocols]
        for protocol in protocols:
            if protocol.is_completion(request):
                return protocol
        for protocol in protocols:
            if protocol.is_auxiliary(request):
                return protocol
        return self.protocol

    def real_path(self, path: str) -> str:
        """Return the path at the real provider for a path at the gateway."""
        own_path = urlsplit(self.url).path
        rest = path.removeprefix(self.protocol.base_path)
        # Some clients, such as Groq's, take a bare host for their base URL and add the provider's whole path.
        if rest.startswith(f"{own_path}/"):
            return rest
        return own_path + rest


def upstreams(contract: Contract, declared: Mapping[str, str]) -> dict[str, Upstream]:
    """Return every provider by its name. `declared` holds the variables that the contract gives the agent."""
    registry = contract.reading.registry
    defaults = default_providers(registry)
    protocols = {name: protocol() for name, protocol in registry.protocols.items()}
    found = {}
    for name in dict.fromkeys([*defaults, *contract.file.model.providers]):
        found[name] = _upstream(name, defaults.get(name), protocols, contract, declared)
    return found


def _upstream(
    name: str,
    default: Provider | None,
    protocols: Mapping[str, ModelProtocol],
    contract: Contract,
    declared: Mapping[str, str],
) -> Upstream:
    runtime = contract.file.runtime
    configured = contract.file.model.providers.get(name, Provider())
    usual = default or configured
    api = configured.api if "api" in configured.model_fields_set else usual.api
    url_variables = list(dict.fromkeys([*usual.url_env, *configured.url_env]))
    key_variable = configured.key_env or usual.key_env or ""

    repo_url = _url_in_repo(url_variables, declared)
    url = _url_in_environment(url_variables) or configured.url or repo_url or usual.url or ""
    # An env file may name any host. The key follows it only if the contract hands that key out in any case.
    key = ""
    if url != repo_url or url == usual.url or key_variable in runtime.pass_env:
        key = os.environ.get(key_variable, "").strip()

    hosts = [urlsplit(url).hostname or "", urlsplit(usual.url or "").hostname or ""]
    return Upstream(
        name=name,
        protocol=protocols[api],
        other_protocols=[protocol for protocol in protocols.values() if protocol.id != api],
        url=url.rstrip("/"),
        url_variables=url_variables,
        key_variable=key_variable,
        key=key,
        is_default=default is not None and url == default.url,
        is_allowed_host=any(allows(runtime.allow_hosts, host, 443) for host in hosts),
    )


def _url_in_environment(variables: Sequence[str]) -> str | None:
    for variable in variables:
        if os.environ.get(variable):
            return os.environ[variable]
    return None


def _url_in_repo(variables: Sequence[str], declared: Mapping[str, str]) -> str | None:
    for variable in variables:
        url = declared.get(variable, "")
        if "://" in url and "placeholder" not in url:
            return url
    return None


def environment(contract: Contract, port: int, env: Mapping[str, str], worlds: Collection[int]) -> dict[str, str]:
    """Return the variables to lay over `env`, so that a program reaches the gateway at `port` and holds no real key.

    `worlds` are the ports of the worlds. A provider whose variable leads to one of them is left to that world.
    """
    providers = upstreams(contract, env).values()
    names_a_key = any(upstream.key_variable in env for upstream in providers)
    overrides = {}
    for upstream in providers:
        if not _leads_to_world(upstream, env, worlds):
            for variable in upstream.url_variables:
                overrides[variable] = f"http://127.0.0.1:{port}/{upstream.name}{upstream.protocol.base_path}"
        if upstream.key_variable and _gets_placeholder(upstream, env, names_a_key):
            overrides[upstream.key_variable] = PLACEHOLDER
    return overrides


def _leads_to_world(upstream: Upstream, env: Mapping[str, str], worlds: Collection[int]) -> bool:
    for variable in upstream.url_variables:
        url = env.get(variable, "") + "/"
        if any(f"127.0.0.1:{port}/" in url for port in worlds):
            return True
    return False


def _gets_placeholder(upstream: Upstream, env: Mapping[str, str], names_a_key: bool) -> bool:
    given = env.get(upstream.key_variable)
    if given is None:
        # An agent may choose its provider by which key is set, so a contract that names some keys gets no others.
        return not names_a_key
    if given == "":
        return True
    is_real_key = given == os.environ.get(upstream.key_variable)
    return is_real_key and not upstream.is_allowed_host


def model_host(blocked: Sequence[str]) -> str | None:
    """Return the first of the addresses that the sandbox blocked at which there is known to be a model."""
    hosts = list(_OTHER_MODEL_HOSTS)
    for provider in default_providers(installed()).values():
        host = urlsplit(provider.url or "").hostname
        if host:
            hosts.append(host)
    for address in blocked:
        if address.partition(":")[0].endswith(tuple(hosts)) or address.endswith(_LOCAL_MODEL_PORTS):
            return address
    return None
