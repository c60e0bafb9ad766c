import random

from orchestrator.lease.sandbox_testbed import SandboxTestbed
from orchestrator.records.results import Usage
from orchestrator.runs.passes import Passes
from orchestrator.runs.summary import summarize

AGENTS = """
    from library import tools

    def run(message):
        for number in map(int, message.split()):
            tools.lend_book(10, 1, number) if number else tools.set_phone(1, "1")
        return "Done."
"""
AT_RANDOM = (
    "CREATE TRIGGER stamp AFTER INSERT ON loans BEGIN UPDATE books SET title = hex(randomblob(8)) WHERE id = 12; END"
)


def leases(monkeypatch, work):
    taken, lease = [], SandboxTestbed.lease
    with monkeypatch.context() as patch:
        patch.setattr(SandboxTestbed, "lease", lambda *args, **more: taken.append(1) or lease(*args, **more))
        return work(), len(taken)


def test_a_proof_is_kept_until_its_own_files_change(library, monkeypatch):
    library.scenario("other", **library.read("scenarios/lend.yaml"))
    library.do("prove")
    assert leases(monkeypatch, lambda: library.do("prove"))[1] == 0
    assert leases(monkeypatch, lambda: library.do("run"))[1] == 4

    library.scenario("other", solution=[])
    report, taken = leases(monkeypatch, lambda: library.do("prove"))
    assert ([one.proof for one in report.scenarios], taken) == (["proved", "vacuous"], 2)

    library.write("scenarios/seed.sql", "SELECT 1")
    library.scenario(setup=[{"file": "seed.sql"}])
    assert library.do("prove", names=["lend"]).exit_status == 0
    library.write("scenarios/seed.sql", "DELETE FROM books WHERE id = 10")
    assert library.do("prove", names=["lend"]).scenarios[0].proof == "unsolvable"


def test_verdicts_are_the_same_after_a_cached_proof_and_with_passes_only_counted(library):
    """The solution writes a random value, which only its second play shows to be one."""
    draw = random.Random(3)
    library.agents(AGENTS, "run")
    library.write("db/rows.sql", (library.path / "db/rows.sql").read_text() + AT_RANDOM)
    said = {" ".join(draw.choices("0778", k=draw.randint(1, 2))) for _ in range(8)} | {"7"}
    library.scenario(instruction="${said}", cases=[{"said": f"{one} "} for one in sorted(said)], tags=["t"])
    fresh, cached = library.do("run"), library.do("run")
    assert {trial.verdict for trial in fresh.trials} == {"passed", "failed"}
    assert [one.verdict for one in cached.trials] == [one.verdict for one in fresh.trials]
    many = [one.model_copy(update={"usage": Usage(calls=n, seconds=0.5)}) for one in fresh.trials for n in range(50)]
    passes = Passes()
    slim = [passes.counted(one) if one.verdict == "passed" else one for one in many]
    assert summarize(slim, fresh.scenarios) == summarize(many, fresh.scenarios)
    assert len({id(one) for one in slim if one.verdict == "passed"}) == 2 * fresh.agents["run"].passed
