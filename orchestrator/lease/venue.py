"""Where a trial takes place."""

from typing import Protocol

from orchestrator.contract.fields import Limits
from orchestrator.contract.load import Contract

from .recorder import Recorder


class Venue(Protocol):
    """What a lease has in common with a visit to an external agent."""

    contract: Contract
    limits: Limits
    recorder: Recorder
