"""Says what the agent needed and was not given, from what its processes reported."""

import re

from orchestrator.grading.verdict import Lack
from orchestrator.lease.hindrances import Missing
from orchestrator.lease.recorder import Recorder
from orchestrator.lease.testbed import Testbed

_NOT_FOUND = re.compile(r"No such file|(File|Template)NotFound|unable to open|No module named|cannot import name")


def lack_in(testbed: Testbed, recorder: Recorder, failure: str) -> Lack | None:
    """Return the last lack, unless the agent went on from it to a call that was answered.

    `failure` is how the agent broke off, if it did.
    """
    last_errors = [failure, *(call.detail for call in recorder.calls[-1:] if call.status != "ok")]
    advice = testbed.advice_on_ignored("\n".join(filter(_NOT_FOUND.search, last_errors)))
    if advice:
        return Lack("missing_file", advice)
    for missing in recorder.hindrances.missing[-1:]:
        later_calls = recorder.calls[missing.calls_before :]
        if not any(call.status == "ok" for call in later_calls):
            advice = testbed.advice_on_ignored(f"No module named '{missing.name}'") if missing.kind == "module" else ""
            return Lack("missing_file", advice) if advice else _described(missing)
    return None


def _described(missing: Missing) -> Lack:
    where = f"  ({missing.where})" if missing.where else ""
    if missing.kind == "module":
        return Lack(
            "missing_dependency",
            f"the agent's environment is incomplete, as it cannot import: {missing.name}{where}\n"
            "Name its dependencies in orch.yaml:  runtime: {install: requirements.txt}",
        )
    return Lack(
        "missing_setting",
        f"the agent needs the variable {missing.name}, which is not set in the sandbox{where}\n"
        f"Add to orch.yaml:  runtime: {{env: {{{missing.name}: VALUE}}}}  or, for a secret, list it under `pass_env`.",
    )
