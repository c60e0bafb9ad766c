import pytest

KEY = "Zq9madeUp0123456789keyXw7"
AGENTS = """
    import os, sys

    def long_error(message):
        raise RuntimeError("x" * 3980 + os.environ["SHOP_KEY"])

    def long_log(message):
        print(os.environ["SHOP_KEY"] + "x" * 15980, end="", file=sys.stderr, flush=True)
        os._exit(1)
"""


@pytest.mark.usefixtures("canaries_only")
def test_no_part_of_a_secret_is_left_where_orch_cuts_an_error_or_a_log(library):
    library.write(".env", f"SHOP_KEY={KEY}")
    library.contract(runtime={"env_file": ".env"})
    library.agents(AGENTS, "long_error", "long_log")
    for trial in library.do("run", agents=["long_error", "long_log"]).trials:
        stored = trial.model_dump_json()
        assert "<SHOP_KEY>" in stored and KEY[:6] not in stored and KEY[-6:] not in stored, trial.agent
