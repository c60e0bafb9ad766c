"""GitHub's workflow commands, which put each failure beside the line of the scenario that it broke."""

from orchestrator.plugin import Report, Reporter

from .checkout import in_checkout
from .figures import UNVERIFIED
from .problems import cut, problems
from .screen import harmless

_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_PROPERTY = _MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


class Annotations(Reporter):
    """One workflow command for each distinct failure."""

    id = "annotations"

    def finish(self, report: Report) -> None:
        level = "error" if report.exit_status else "warning"  # failures that --min-pass-rate allows
        if not report.state_verified:
            print(f"::notice title=orch::{UNVERIFIED}", file=self.stream, flush=True)
        for one in problems(report):
            place = {"file": file, "line": str(max(one.line, 1))} if (file := in_checkout(one.file)) else {}
            fields = {**place, "title": f"{cut(one.subject, 160)} {one.summary}"}
            properties = ",".join(f"{key}={harmless(value).translate(_PROPERTY)}" for key, value in fields.items())
            message = harmless(cut(one.text or one.summary, 4000)).translate(_MESSAGE)
            print(f"::{level} {properties}::{message}", file=self.stream, flush=True)
