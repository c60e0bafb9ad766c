import pytest

from orchestrator.errors import Exit
from orchestrator.records.results import Report, ScenarioProof, Trial
from orchestrator.runs.exit_status import exit_status
from orchestrator.runs.summary import conclude

VERDICTS = {"p": "passed", "f": "failed", "u": "unknown", "e": "error"}

# name: each agent's verdicts, by their first letters; other fields of the report; the status
CASES = {
    "nothing was run": ([], {}, 0),
    "all passed": (["ppp"], {}, 0),
    "one failed": (["pppf"], {}, 1),
    "the second agent failed": (["pp", "pf"], {}, 1),
    "the rate is just enough": (["pppf"], {"min_pass_rate": 0.75}, 0),
    "the rate is a fraction that floats cannot hold": (["pff"], {"min_pass_rate": 1 / 3}, 0),
    "the rate is too low": (["pppf"], {"min_pass_rate": 0.8}, 1),
    "each agent must reach the rate": (["pppp", "pfff"], {"min_pass_rate": 0.5}, 1),
    "no rate excuses an error": (["pppe"], {"min_pass_rate": 0.1}, 4),
    "no rate excuses an unknown": (["pu"], {"min_pass_rate": 0}, 4),
    "an error outweighs a failure": (["fe"], {}, 4),
    "a part of a run cannot meet a rate": (["pppf"], {"min_pass_rate": 0.5, "planned": 9}, 1),
    "the gate failed": ([], {"gate": "failed"}, 3),
    "a scenario is blocked beside passes": (["pp"], {"blocked": "vacuous"}, 3),
    "a blocked scenario outweighs a failure": (["pf"], {"blocked": "weak"}, 3),
    "an error outweighs a blocked scenario": (["pe"], {"blocked": "broken"}, 4),
    "a mistake stopped it": ([], {"stopped_by": Exit.USAGE}, 2),
    "a mistake stopped it after a scenario was blocked": ([], {"stopped_by": Exit.USAGE, "blocked": "broken"}, 3),
    "a shard did not run to its end": (["pp"], {"error": "it lacks 1 trial"}, 4),
    "it was interrupted": (["pe"], {"stopped_by": Exit.INTERRUPTED, "planned": 9}, 130),
}


@pytest.mark.parametrize("name", CASES)
def test_the_exit_status_is_the_highest_that_applies(name):
    agents, fields, status = CASES[name]
    fields = dict(fields)
    scenarios = [ScenarioProof(name="lend", proof="proved")]
    if "blocked" in fields:
        scenarios.append(ScenarioProof(name="other", proof=fields.pop("blocked")))
    stopped_by = fields.pop("stopped_by", None)
    trials = [
        Trial(scenario="lend", agent=f"agent {place}", number=number, verdict=VERDICTS[letter])
        for place, letters in enumerate(agents)
        for number, letter in enumerate(letters, 1)
    ]
    report = Report(**{"gate": "passed", "planned": len(trials), **fields}, scenarios=scenarios, trials=trials)
    conclude(report, [])
    assert exit_status(report, stopped_by) == status
