import io

from orchestrator.report.terminal import Terminal

AGENTS = """
    from library import tools

    def serve(member, text):
        tools.lend_book(book_id=10, member_id=member, days=7)
        return text

    def deaf(member): ...
"""


def test_the_message_goes_past_what_args_fill_and_an_agent_with_no_verdict_is_not_compared(library):
    library.write("trying.py", AGENTS)
    library.contract(agents={name: {"entry": f"trying:{name}", "args": {"member": 1}} for name in ("serve", "deaf")})
    report = library.do("run", agents=["serve", "deaf"])
    serve, deaf = report.trials
    assert (serve.verdict, serve.reply, deaf.verdict) == ("passed", serve.messages[0], "error")
    Terminal(shown := io.StringIO()).finish(report)
    assert "deaf against serve: not compared" in shown.getvalue()
