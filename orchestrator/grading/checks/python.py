"""A check written in Python."""

from collections.abc import AsyncGenerator, Awaitable, Coroutine, Generator, Sequence
from pathlib import Path
from typing import Self

from pydantic import PrivateAttr, ValidationInfo, model_validator

from orchestrator.plugin import Check, CheckFailed, Evidence, PythonFunction, WorldUnavailable, WorldUsageError, show


class Python(Check):
    key = "python"

    python: str
    """`file.py:function`, which takes the world and the trial, and asserts."""
    _function: PythonFunction = PrivateAttr()

    @model_validator(mode="after")
    def _locate(self, info: ValidationInfo) -> Self:
        file, _, name = self.python.rpartition(":")
        if not file.endswith(".py") or not name.isidentifier():
            raise ValueError(f"python: {self.python} is not of the form file.py:function")
        self._function = PythonFunction((info.context or {}).get("folder", Path()), self.python)
        return self

    def files(self) -> Sequence[Path]:
        return [self._function.file]

    def verify(self, evidence: Evidence) -> None:
        function = None
        try:
            function = self._function.load()
            result = function(evidence.world, evidence.trial.model_copy(deep=True))
            if isinstance(result, Coroutine):
                result.close()  # or Python warns that it was never awaited
            if isinstance(result, Awaitable | Generator | AsyncGenerator):
                raise TypeError("a check is a plain function: the body of an async one or a generator would never run")
            if not isinstance(result, bool | None):
                raise TypeError(
                    f"it returned {show(result, 100)}, which says neither yes nor no. Assert, or return True or False"
                )
        except (WorldUnavailable, KeyboardInterrupt):
            raise
        except BaseException as error:  # what sys.exit and pytest.skip raise is no Exception
            explanation = self._function.explain(error)
            if function and isinstance(error, AssertionError):  # not one that loading its file raised
                raise CheckFailed(explanation) from None
            raise WorldUsageError(explanation) from None
        if result is False:
            raise CheckFailed("it returned False")
