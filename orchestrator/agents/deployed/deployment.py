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
    """All of a URL that is safe to show. Raises `ValueError` unless it is an http(s) URL with no password."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.port == 0:
        raise ValueError("not a plain http(s) URL")
    if any(char.isspace() or not char.isprintable() for char in parts.netloc):
        raise ValueError("not a host")
    return f"{parts.scheme}://{parts.netloc.encode('idna').decode().lower()}"


@dataclass(frozen=True)
class Deployment:
    agent: AgentEntry
    origin: str
    route: str
    """The method, and all that follows the origin."""
    variables: dict[str, str]
    """The values of `${env.NAME}`."""

    def hide(self, complaint: str) -> str:
        """A trial hides whole values. A server that complains may quote only the credential within one."""
        parts = [
            (part, f"<{name.removeprefix('env.')}>")
            for name, value in self.variables.items()
            for pattern in _CREDENTIALS
            for part in pattern.findall(re.sub(r"^\w+://[^/?]*", "", value))
        ]
        return hider(*parts)(complaint)

    @classmethod
    def of(cls, contract: Contract, name: str) -> "Deployment":
        agent, place = contract.file.agents[name], contract.reading.at(contract.raw, "agents", name, "http").place
        values = {one: os.environ.get(one, "").strip() for one in agent.environment}
        for variable, value in values.items():
            if not value:
                raise place.error(f"the agent {name} uses ${{env.{variable}}}, and {variable} is not set. Set it.")
            if not value.isprintable():
                raise place.error(f"{variable} has a line break or a control character in it. Set it again.")
        variables = {f"env.{variable}": value for variable, value in values.items()}
        method, _, target = (agent.http or "").partition(" ")
        scope = contract.reading.scope.plus(variables)
        base, target = (str(scope.expand(text, place)) for text in (agent.url or "", target))
        url = base.rstrip("/") + target
        try:
            origin, parts = origin_of(url), urlsplit(url)
        except ValueError:  # the URL is not repeated, as it may hold a secret
            source = f" Check {' and '.join(values)}." if "${env." in f"{agent.url}{agent.http}" else ""
            wrong = f"the URL of the agent {name} is not of the form https://HOST/PATH. A password goes in `headers`."
            raise place.error(wrong + source) from None
        return cls(agent, origin, f"{method} {parts.path or '/'}{'?' * bool(parts.query)}{parts.query}", variables)
