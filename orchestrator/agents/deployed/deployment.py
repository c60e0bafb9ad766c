"""Where an external agent is, and what of the user's environment is sent to it."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from orchestrator.contract.entrypoints import AgentEntry
from orchestrator.contract.load import Contract
from orchestrator.formats.secrets import hider

_CREDENTIALS = (
    re.compile(r"(?i)^(?:bearer|basic|token) +(\S{6,})$"),
    re.compile(r"[/=]([\w.~%+-]{16,})(?=[/?&#]|$)"),  # in a URL's path or query
)


def origin_of(url: str) -> str:
    """Return the part of a URL that is safe to show. Raises `ValueError` unless it is http(s), with no password."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.port == 0:
        raise ValueError("not a plain http(s) URL")
    if any(char.isspace() or not char.isprintable() for char in parts.netloc):
        raise ValueError("not a host")
    return f"{parts.scheme}://{parts.netloc.encode('idna').decode().lower()}"


@dataclass(frozen=True)
class Deployment:
    """A deployed agent's entry in the contract, with the values that the environment gives it."""

    agent: AgentEntry
    origin: str
    route: str
    """The method, and all that follows the origin."""
    variables: dict[str, str]
    """The values of `${env.NAME}`."""

    def hide(self, complaint: str) -> str:
        """Hide the credential within each variable. A trial hides whole values, and a server may quote less."""
        replacements = []
        for name, value in self.variables.items():
            without_origin = re.sub(r"^\w+://[^/?]*", "", value)
            for pattern in _CREDENTIALS:
                for credential in pattern.findall(without_origin):
                    replacements.append((credential, f"<{name.removeprefix('env.')}>"))
        return hider(*replacements)(complaint)

    @classmethod
    def of(cls, contract: Contract, name: str) -> "Deployment":
        """Read the agent's variables and its URL. If either is wrong, the error points at its `http`."""
        agent = contract.file.agents[name]
        place = contract.reading.at(contract.raw, "agents", name, "http").place
        variables = {}
        for variable in agent.environment:
            value = os.environ.get(variable, "").strip()
            if not value:
                raise place.error(f"the agent {name} uses ${{env.{variable}}}, and {variable} is not set. Set it.")
            if not value.isprintable():
                raise place.error(f"{variable} has a line break or a control character in it. Set it again.")
            variables[f"env.{variable}"] = value

        method, _, written_target = (agent.http or "").partition(" ")
        scope = contract.reading.scope.plus(variables)
        base = str(scope.expand(agent.url or "", place))
        url = base.rstrip("/") + str(scope.expand(written_target, place))
        try:
            origin = origin_of(url)
        except ValueError:  # the URL is not repeated, as it may hold a secret
            raise place.error(_bad_url_complaint(agent, name)) from None

        parts = urlsplit(url)
        target = parts.path or "/"
        if parts.query:
            target += f"?{parts.query}"
        return cls(agent, origin, f"{method} {target}", variables)


def _bad_url_complaint(agent: AgentEntry, name: str) -> str:
    complaint = f"the URL of the agent {name} is not of the form https://HOST/PATH. A password goes in `headers`."
    if "${env." in f"{agent.url}{agent.http}":
        complaint += f" Check {' and '.join(dict.fromkeys(agent.environment))}."
    return complaint
