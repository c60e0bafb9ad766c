def test_a_right_agent_passes(library):
    report = library.do("run")
    assert (report.exit_status, [trial.verdict for trial in report.trials]) == (0, ["passed"])
