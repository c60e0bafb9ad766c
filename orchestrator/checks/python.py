"""A check written in Python."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import PrivateAttr, ValidationInfo, model_validator

from orchestrator.plugin import Check, CheckFailed, Evidence, PythonFunction, WorldUnavailable, WorldUsageError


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
            if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
                raise TypeError("a check is a plain function: the body of an async one or a generator would never run")
            result = function(evidence.world, evidence.trial.model_copy(deep=True))
        except WorldUnavailable:
            raise
        except (Exception, SystemExit) as error:
            failed = isinstance(error, AssertionError) and function
            raise (CheckFailed if failed else WorldUsageError)(self._function.explain(error)) from None
        if result is False:
            raise CheckFailed("it returned False")
