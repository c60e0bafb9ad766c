"""Finds out that the agent looked for its model somewhere else than at the gateway, where the sandbox blocked it."""

import re
from collections.abc import Mapping

from orchestrator.contract.entrypoints import AgentEntry
from orchestrator.lease.endings import allow_hosts_line
from orchestrator.lease.lease import Lease
from orchestrator.models.gateway import Gateway
from orchestrator.models.providers import model_host
from orchestrator.records.conversation import Conversation

# How the providers' SDKs say that they reached no server.
_SDK_CONNECTION_ERROR = re.compile(r"APIConnectionError|APITimeoutError|Connection error\.")
_NAMES_A_MODEL = re.compile(r"(?i)(^|_)(v?llm|model|inference|completions?|openai|anthropic|ollama|gemini)(_|$)")


def blocked_model(lease: Lease, agent: AgentEntry, gateway: Gateway, conversation: Conversation) -> str:
    """Return the reason for an error, with the way out. It is empty if no model was blocked."""
    if not lease.has_sandbox or not lease.programs.egress.blocked:
        return ""
    variables = lease.programs.contract_variables(agent, keys=False)
    address = _address_of_the_model(lease, gateway, conversation, variables)
    if not address:
        return ""
    for_live_runs = f"For live runs alone:  {allow_hosts_line(address)}"
    for name in _variables_for(address, variables):
        return (
            f"the agent looks for its model at {address}, which the sandbox blocks\n"
            f"Add to orch.yaml:  model: {{providers: {{openai: {{url_env: {name}}}}}}}\n{for_live_runs}"
        )
    usual = [provider.url_variables[0] for provider in gateway.upstreams.values() if provider.url_variables]
    return (
        f"the agent's model URL is hard-coded: it tried {address}, which the sandbox blocks\n"
        f"Have it read {' or '.join(usual)}, or name its own variable under model.providers.\n{for_live_runs}"
    )


def _address_of_the_model(
    lease: Lease, gateway: Gateway, conversation: Conversation, variables: Mapping[str, str]
) -> str | None:
    blocked = lease.programs.egress.blocked
    hindrances = lease.recorder.hindrances
    if hindrances.models:
        return hindrances.models[0]
    known = model_host(blocked)
    if known or gateway.last:
        return known
    # No model was reached, so weaker signs will do.
    for address in blocked:
        if any(_NAMES_A_MODEL.search(name) for name in _variables_for(address, variables)):
            return address
    if hindrances.possible_models:
        return hindrances.possible_models[0]
    agents_words = " ".join([conversation.failure, conversation.error, conversation.log, *conversation.replies])
    return blocked[0] if _SDK_CONNECTION_ERROR.search(agents_words) else None


def _variables_for(address: str, variables: Mapping[str, str]) -> list[str]:
    """Return the variables whose value is a URL at this address."""
    host, _, port = address.rpartition(":")
    hosts = "127.0.0.1|localhost" if host in ("127.0.0.1", "::1") else re.escape(host or address)
    ports = rf"(:{port})?" if port in ("80", "443") else f":{re.escape(port)}"
    return [name for name, value in variables.items() if re.match(rf"https?://({hosts}){ports}(/|$)", value)]
