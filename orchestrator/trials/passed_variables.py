"""Gives a solution the values of `pass_env` that its trials get, since a tool may write one into a row."""

import os
from dataclasses import replace

from orchestrator.contract.load import Contract
from orchestrator.contract.scenario import Scenario
from orchestrator.models.providers import upstreams
from orchestrator.records.results import Mode


def with_passed_variables(contract: Contract, scenario: Scenario, mode: Mode | None) -> Scenario:
    """A model's key is left out. A trial has the gateway in its place, and a solution has no use for it."""
    names = contract.file.runtime.pass_env
    if not names or mode not in ("live", "record"):
        return scenario
    model_keys = {upstream.key_variable for upstream in upstreams(contract, {}).values()}
    passed = {name: os.environ[name] for name in names if os.environ.get(name) and name not in model_keys}
    return replace(scenario, passed_variables=passed)
