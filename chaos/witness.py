"""python -m chaos.witness LABEL ARGS…: the `orch` command, with a reporter that tells of each event as it happens.

The run's containers carry LABEL, so that they can be told from any others on the engine.
"""

import json
import sys

from orchestrator.cli import main
from orchestrator.plugin import Report, Reporter, Trial, hookimpl
from orchestrator.registry import installed
from orchestrator.sandbox.docker.engine import LABELS

_PHASES = {"building the worlds": "building", "proving": "proof", "trials": "trials"}


class Witness(Reporter):
    id = "witness"
    reads_passes = False
    _phase = "starting"

    def _tell(self, **event: object) -> None:
        print(json.dumps({"phase": self._phase, **event}), file=self.stream, flush=True)

    def progress(self, activity: str, done: int, total: int) -> None:
        self._phase = "gate" if activity.endswith(" probes") else _PHASES.get(activity, self._phase)
        if activity == "trials" and done == total:
            self._phase = "storing"
        self._tell()

    def trial(self, trial: Trial) -> None:
        self._tell(trial=trial.model_dump(include={"agent", "number", "verdict", "stopped", "reason", "reply"}))

    def finish(self, report: Report) -> None:
        probes = {probe.id: probe.status for probe in report.probes}
        self._tell(findings=[probes, [[scenario.proof, scenario.weak] for scenario in report.scenarios]])


@hookimpl
def orch_reporters() -> list[type[Reporter]]:
    return [Witness]


if __name__ == "__main__":
    LABELS[sys.argv.pop(1)] = "1"
    installed().add(sys.modules[__name__], "chaos")
    main()
