AGENTS = """
    import os
    from library import agent

    async def awaited(message): return agent.run(message)
    def claims(message, claim): return {"reply": agent.run(message), "claim": claim}
    def provider(message): return {"error": "overloaded"}
    def raises(message): return {}["k"]
    def dies(message): os._exit(3)
    def deaf(): pass
    class Desk:
        def serve(self, text): return agent.run(text)
"""


def test_an_agent_that_breaks_off_is_blamed_only_for_its_own_faults(library):
    library.write("trying.py", AGENTS)
    library.write("incomplete.py", "import not_installed_anywhere")
    expected = {
        "awaited": ("trying:awaited", "passed", ""),
        "claims": ({"entry": "trying:claims", "args": {"claim": "success"}}, "passed", ""),
        "raises": ("trying:raises", "failed", "KeyError"),
        "dies": ("trying:dies", "failed", "status 3"),
        "exits": ({"command": "echo broke >&2; exit 5"}, "failed", "status 5: broke"),
        "echoes": ({"command": "cat"}, "failed", ""),
        "provider": ("trying:provider", "error", "overloaded"),
        "deaf": ("trying:deaf", "error", "cannot be called with the message"),
        "unbound": ("trying:Desk.serve", "error", 'inject: {self: "trying:Desk"}'),
        "bound": ({"entry": "trying:Desk.serve", "inject": {"self": "trying:Desk"}}, "passed", ""),
        "misnamed": ("trying:diez", "error", "did you mean dies?"),
        "incomplete": ("incomplete:run", "error", "install: requirements.txt"),
        "no_program": ({"command": "no-such-program"}, "error", "cannot be run"),
    }
    library.contract(agents={name: agent for name, (agent, _, _) in expected.items()})
    trials = {trial.agent: trial for trial in library.do("run", agents=list(expected)).trials}
    for name, (_, verdict, words) in expected.items():
        assert (name, trials[name].verdict) == (name, verdict)
        assert words in trials[name].reason
    assert trials["claims"].claim == "success"
    assert trials["echoes"].reply == library.read("scenarios/lend.yaml")["instruction"]


def test_a_call_whose_process_dies_has_crashed_and_the_agent_goes_on(library):
    library.edit("library/tools.py", "    found =", "    book_id == 'fatal' and __import__('os')._exit(1)\n    found =")
    library.agents(
        """
        import os
        from library import agent, tools

        def survives(message):
            if not os.fork():
                tools.find_book("fatal")
            os.wait()
            return agent.run(message)
        """,
        "survives",
    )
    [trial] = library.do("run").trials
    assert (trial.verdict, trial.calls[0].status) == ("passed", "crashed")
    assert "its process ended" in trial.calls[0].detail


def test_a_set_up_command_may_use_the_tools_and_its_calls_are_not_the_agents(library):
    command = "python -c \"from library import tools; tools.set_phone(2, '555')\""
    library.scenario(setup=[{"run": command}], limits={"build_time": "10s"})
    [trial] = library.do("run").trials
    assert (trial.verdict, [call.tool for call in trial.calls]) == ("passed", ["find_book", "lend_book"])
