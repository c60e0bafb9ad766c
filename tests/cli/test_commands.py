"""The real `orch` command: its documents and its exit statuses."""

import json
import signal
import subprocess
import sys

import pytest
from support import wait_until

import orchestrator

REPORT = {"version", "sandbox", "isolation", "gate", "worlds", "probes", "scenarios", "trials", "agents", "comparisons"}


def test_a_right_agent_exits_0_with_one_document_and_its_reports(library, tmp_path):
    library.write("scenarios/noisy.py", "def check(world, trial):\n    print('noise')\n")
    library.scenario(checks=[{"same_as_solution": True}, {"python": "noisy.py:check"}])
    result = library.orch("run", "--json", "--report", f"json={tmp_path / 'out/run.json'}")
    assert (result.returncode, result.json["trials"][0]["verdict"]) == (0, "passed")
    assert result.json.keys() >= REPORT and json.loads((tmp_path / "out/run.json").read_text()) == result.json
    assert "noise" in result.stderr and "desk: 1 of 1 passed" in result.stderr


def test_a_scenario_that_is_not_proved_exits_3(library):
    library.scenario(solution=[{"call": "find_book", "args": {"book_id": 99}}])
    result = library.orch("prove")
    assert result.returncode == 3 and "lend  unsolvable" in result.stdout


def test_a_mistake_in_a_file_exits_2_with_no_traceback(library):
    library.edit("orch.yaml", "writes:", "write:")
    result = library.orch("provision")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == f"error: {library.path}/orch.yaml:14: unknown key write. Did you mean writes?\n"


@pytest.mark.parametrize(
    ("args", "keys", "cause"),
    [
        (["run", "lnd"], REPORT, "Did you mean lend?"),
        (["run", "--trials", "0"], REPORT, "--trials"),
        (["prove", "--report", "jsn=a"], REPORT, "Did you mean json?"),
        (["call", "find_bok"], {"tool", "status", "result", "changes"}, "Did you mean find_book?"),
        (["call", "find_book", "10"], {"tool", "status", "result", "changes"}, "NAME=VALUE"),
        (["query"], {"columns", "rows"}, "SQL"),
        (["schema", "scenarios"], {"version"}, "Did you mean scenario?"),
    ],
)
def test_wrong_usage_exits_2_and_still_prints_every_key(library, args, keys, cause):
    result = library.orch(*args, "--json")
    assert (result.returncode, result.json["exit_status"]) == (2, 2)
    assert result.json.keys() >= keys and cause in result.json["error"] and "Traceback" not in result.stderr


def test_call_shows_the_change_and_gives_text_to_a_tool_that_wants_it(library):
    result = library.orch("call", "set_phone", "member_id=2", "phone=123", "--json")
    assert (result.returncode, result.json["args"]) == (0, {"member_id": 2, "phone": "123"})
    assert 'phone: null → "123"' in result.stderr
    assert result.json.keys() == library.orch("call", "nothing", "--json").json.keys()


def test_call_gives_text_to_an_optional_argument_that_wants_it(repo):
    repo.write("notes.py", "def note(text: str | None = None, other: str | None = None):\n    return text\n")
    repo.contract(tools={"note": "notes:note"})
    assert repo.orch("call", "note", "text=12", "other=null", "--json").json["args"] == {"text": "12", "other": None}


def test_call_uses_the_example_by_default(library):
    assert "lend_book(book_id=12, member_id=2)  ok" in library.orch("call", "lend_book").stdout


def test_query_keeps_both_of_two_columns_with_one_name(library):
    result = library.orch("query", "SELECT l.id, b.id FROM loans l JOIN books b ON b.id = book_id", "--json")
    assert (result.json["columns"], result.json["rows"]) == (["id", "id_2"], [{"id": 1, "id_2": 11}])


def test_query_prints_a_table_and_refuses_a_write(library):
    assert (
        library.orch("query", "SELECT id, phone FROM members").stdout == "id  phone\n1   555-0101\n2   NULL\n(2 rows)\n"
    )
    assert library.orch("query", "DELETE FROM loans").returncode == 2


def test_schema_prints_one_document(repo):
    assert repo.orch("schema", "scenario", "--json").json["required"] == ["solution"]


def test_ctrl_c_exits_130_with_the_document(library, tmp_path):
    started = tmp_path / "started"
    library.write(
        "wait.py", f"import time\ndef step(world):\n    open({str(started)!r}, 'w').close()\n    time.sleep(30)\n"
    )
    library.edit("orch.yaml", "- file: db/rows.sql", "- python: wait.py:step")
    with library.start("run", "--json") as process:
        assert wait_until(started.exists)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, json.loads(out)["error"]) == (130, "interrupted") and "Traceback" not in err


def test_help_imports_none_of_the_heavy_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "orchestrator", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "provision" in result.stdout and "typer" in imported and not imported & {"pydantic", "sqlglot", "rich"}


def test_the_public_names_are_these():
    errors = ["Error", "QueryRejected", "ReadOnly", "ReservedName", "StateTooLarge", "Unavailable", "UsageError"]
    expected = ["OrchError", "Project", "ScenarioInfo", "World", *(f"World{name}" for name in errors)]
    assert [getattr(orchestrator, name).__name__ for name in orchestrator.__all__] == expected
