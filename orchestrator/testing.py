"""The conformance checks as a pytest suite. They are the same as those of `orch plugin check`.

from orchestrator.testing import KindConformance

class TestMyKind(KindConformance):
    kind = "my_kind"
"""

import os
from typing import ClassVar

import pytest

from orchestrator.errors import WorldUnavailable
from orchestrator.project.conformance import NAMES, Result, check_kind

__all__ = ["KindConformance"]


class KindConformance:
    kind: ClassVar[str]
    """The id of an installed kind."""

    @pytest.fixture(scope="class")
    @classmethod
    def conformance(cls) -> list[Result]:
        try:
            return list(check_kind(cls.kind))
        except WorldUnavailable as error:
            if os.environ.get("CI") == "true":
                raise
            pytest.skip(str(error))

    @pytest.mark.parametrize("rule", NAMES)
    def test_conforms(self, conformance: list[Result], rule: str) -> None:
        results = [result for result in conformance if result.name == rule]
        failures = [f"sample {result.sample}: {result.detail}" for result in results if result.status == "failed"]
        if failures:
            pytest.fail("\n".join(failures), pytrace=False)
        if all(result.status == "skipped" for result in results):
            pytest.skip(results[0].detail)
