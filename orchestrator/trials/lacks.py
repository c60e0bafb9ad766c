"""Says what the agent needed and was not given, from what its processes reported."""

from orchestrator.grading.verdict import Lack
from orchestrator.lease.hindrances import Missing
from orchestrator.lease.recorder import Recorder


def lack_in(recorder: Recorder) -> Lack | None:
    """Return the last lack, unless the agent went on from it to a call that was answered."""
    for missing in recorder.hindrances.missing[-1:]:
        later_calls = recorder.calls[missing.calls_before :]
        if not any(call.status == "ok" for call in later_calls):
            return _described(missing)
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
