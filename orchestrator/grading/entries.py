"""A scenario's checks, with each goal followed to the check that it names."""

from dataclasses import dataclass

from orchestrator.contract.checks import AnyCheck, Goal, SameAsSolution
from orchestrator.contract.document import Place, shown
from orchestrator.contract.load import Contract
from orchestrator.contract.reading import Written
from orchestrator.contract.scenario import Scenario
from orchestrator.contract.scope import Scope
from orchestrator.errors import InputError, OrchError
from orchestrator.plugin.checks import Check
from orchestrator.records.codes import CheckCode
from orchestrator.records.results import CheckResult, CheckStatus
from orchestrator.sandbox.disk import fingerprint


class Unresolved(InputError):
    """A check uses a `${…}` that has no value, or none that fits."""


@dataclass(frozen=True)
class CheckEntry:
    """One check as it is written, and what every result of it says of itself."""

    written: Written[AnyCheck]
    target: Written[AnyCheck]
    """The same, or the contract's check that a goal names."""

    @classmethod
    def of(cls, contract: Contract, written: Written[AnyCheck]) -> "CheckEntry":
        if isinstance(written.preview, Goal):
            return cls(written, contract.file.goals[written.preview.goal])
        return cls(written, written)

    @property
    def preview(self) -> Check:
        """The check, with any `${…}` that needs a lease left as it is written."""
        assert isinstance(self.target.preview, Check)
        return self.target.preview

    @property
    def goal(self) -> str | None:
        return self.written.preview.goal if isinstance(self.written.preview, Goal) else None

    @property
    def name(self) -> str:
        if self.written.preview.name:
            return self.written.preview.name
        return f"goal {self.goal}" if self.goal else self.preview.title()

    @property
    def digest(self) -> str:
        """A fingerprint of how it is written. An edit to a var is an edit to the checks that use it."""
        if "${" not in repr(self.target.raw):
            return fingerprint(self.written.raw, self.target.raw)
        values = self.target.preview.model_dump(exclude_unset=True, warnings=False)
        return fingerprint(self.written.raw, self.target.raw, values)

    def resolve(self, scope: Scope) -> Check:
        try:
            check = self.target.resolve(scope)
        except InputError as error:
            raise Unresolved(str(error)) from None
        assert isinstance(check, Check)
        return check

    def world_of(self, check: Check) -> str | None:
        """Return the world that it reads. The one beside a goal wins over the goal's own."""
        return self.written.preview.world or check.world

    def result(self, status: CheckStatus, code: CheckCode, detail: str = "") -> CheckResult:
        place = self.written.place
        return CheckResult(
            name=self.name,
            status=status,
            code=code,
            key=self.preview.key,
            detail=detail,
            goal=self.goal,
            judged=self.preview.needs_model,
            file=shown(place.file),
            line=place.line,
            digest=self.digest,
        )

    def broken(self, error: Exception, code: CheckCode = "raised") -> CheckResult:
        cause = str(error) if isinstance(error, OrchError) else f"{type(error).__name__}: {error}"
        return self.result("broken", code, _with_place(self.target.place, cause))


def _with_place(place: Place, cause: str) -> str:
    file = str(place).rpartition(":")[0]
    return cause if cause.startswith(file) else f"{place}: {cause}"


def check_entries(contract: Contract, scenario: Scenario) -> dict[int, CheckEntry]:
    """Return the checks by their index in the scenario. `same_as_solution` is left out, being only a switch."""
    return {
        index: CheckEntry.of(contract, written)
        for index, written in enumerate(scenario.file.checks)
        if not isinstance(written.preview, SameAsSolution)
    }


def stated_comparisons(scenario: Scenario) -> list[SameAsSolution]:
    """Return each `same_as_solution` that the scenario has, whether true or false."""
    return [written.preview for written in scenario.file.checks if isinstance(written.preview, SameAsSolution)]
