"""GitHub's workflow commands, which put each failure beside the line of the scenario that it broke."""

from orchestrator.plugin import Report, Reporter

from .checkout import in_checkout
from .figures import UNVERIFIED
from .problems import NOWHERE, Problem, cut, problems, scenario_locations
from .screen import harmless
from .unstruck import unstruck_faults

_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def _workflow_command(level: str, problem: Problem) -> str:
    properties = {}
    file = in_checkout(problem.location.file)
    if file:
        properties["file"] = file
        properties["line"] = str(max(problem.location.line, 1))
    properties["title"] = f"{cut(problem.subject, 160)} {problem.summary}"

    pairs = [f"{key}={harmless(value).translate(_PROPERTY_ESCAPES)}" for key, value in properties.items()]
    message = harmless(cut(problem.text or problem.summary, 4000)).translate(_MESSAGE_ESCAPES)
    return f"::{level} {','.join(pairs)}::{message}"


class Annotations(Reporter):
    """One workflow command for each distinct failure."""

    id = "annotations"

    def finish(self, report: Report) -> None:
        # A command that passed can still have failures, which --min-pass-rate allows.
        level = "error" if report.exit_status else "warning"
        if not report.state_verified:
            print(f"::notice title=orch::{UNVERIFIED}", file=self.stream, flush=True)
        for problem in problems(report):
            print(_workflow_command(level, problem), file=self.stream, flush=True)
        locations = scenario_locations(report)
        for unstruck in unstruck_faults(report.trials):
            location = locations.get(unstruck.scenario, NOWHERE)
            problem = Problem("passed", unstruck.subject, "passed without its fault", unstruck.text, location)
            print(_workflow_command("warning", problem), file=self.stream, flush=True)
