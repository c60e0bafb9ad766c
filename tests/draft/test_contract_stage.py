import pytest
from draft_support import act, draft, scripted, submit

from orchestrator.draft.actions import Rejected
from orchestrator.draft.contract_allowlist import ContractAllowlist
from orchestrator.draft.repo_files import RepoFiles

RULE = {
    "says": "A loan lasts 28 days at most.",
    "tool": "lend_book",
    "refusal": "1 to 28 days",
    "file": "library/tools.py",
    "quote": "if not isinstance(days, int) or\n not 0 < days <= 28",
}


def test_what_is_invented_goes_back_to_the_model_and_only_what_holds_is_written(library, monkeypatch):
    library.edit("orch.yaml", "  set_phone: library.tools:set_phone\n", "  # keep this comment\n")
    library.edit("library/tools.py", "phone: str):", 'phone: str, line="home"):  # or "mobile"')

    def phone(**keys):
        return submit(contract={"tools": {"set_phone": {"entry": "library.tools:set_phone", **keys}}})

    with scripted(
        monkeypatch,
        submit(contract={"tools": {"set_phone": "library.tools:change_phone"}}),
        submit(contract={"agents": {"night": "library.agent:run_at_night"}}),
        submit(contract={"tools": {"set_phone": "os:getcwd"}}),
        phone(arguments={"line": {"enum": ["home", "satellite"]}}),
        phone(arguments={"days": {"type": "integer"}}),
        phone(arguments={"member_id": {"type": "string"}}),
        phone(writes=False),
        phone(arguments={"line": {"enum": ["home", "mobile"]}}, writes=True),
        submit(rules={"long loans": {**RULE, "quote": "loans are free on Sundays"}}),
        submit(rules={"long loans": {**RULE, "refusal": "far too long"}}),
        submit(rules={"long loans": RULE}),
    ) as model:
        drafted = draft(library, "contract")
    expected = [
        *("tools.set_phone cannot be reached", "agents.night cannot be reached", "not the repo's own code"),
        *('nowhere has ["satellite"]', "takes no days", "is integer, not string", "wrote, though", "Accepted"),
        *("does not say", "nowhere says 'far too long'", "Accepted: 3 tools, 1 rule"),
    ]
    assert [words for words, answer in zip(expected, model.answers, strict=True) if words not in answer] == []
    contract, text = library.read("orch.yaml"), (library.path / "orch.yaml").read_text()
    assert (drafted.status, list(contract["agents"])) == (0, ["desk"])
    assert contract["tools"]["set_phone"]["arguments"] == {"line": {"enum": ["home", "mobile"]}}
    assert contract["rules"]["long loans"]["where"] == "library/tools.py:19"
    assert "# keep this comment" in text and "drafted by a model (drafter)" in text
    assert library.do("run").exit_status == 0


def test_a_question_is_settled_by_the_source_or_the_user_and_otherwise_stays_open(library, monkeypatch):
    questions = ["Which is the agent?", "Which branch is it?", "Are fines charged?"]
    library.contract(open_questions=[{"question": one} for one in questions])
    agent = {"number": 1, "answer": "run", "file": "library/agent.py", "quote": "def run(message)"}
    branch = {"number": 2, "answer": "north", "quote": "the north one"}
    with scripted(
        monkeypatch,
        submit(settled=[branch]),
        act("ask_user", question="Which branch?", number=2),
        act("ask_user", question="Fines?", number=3),
        act("ask_user", question="Is ${x} used?"),
        submit(settled=[agent, branch], contract={"vars": {"branch": "north"}}, rules={"long": RULE}),
    ) as model:
        draft(library, "contract", ask=lambda question: "The north one." * (question == "Which branch?"))
    assert "the user did not say" in model.answers[0]
    assert [one["question"] for one in library.read("orch.yaml")["open_questions"]] == [questions[2], "Is $${x} used?"]
    assert library.do("provision").gate == "passed"


def test_with_no_contract_it_starts_from_discovery(library, monkeypatch):
    (library.path / "orch.yaml").unlink()
    library.write("library/desk.py", "from library.tools import *\n\nTOOLS = [find_book, lend_book]\n")
    with scripted(monkeypatch, submit(contract={"tools": {"set_phone": "library.tools:set_phone"}})) as model:
        draft(library, "contract")
    assert "LIBRARY_DB" in model.bodies[0]["messages"][1]["content"]
    assert sorted(library.read("orch.yaml")["tools"]) == ["find_book", "lend_book", "set_phone"]


def test_the_model_reads_no_secret_and_nothing_outside_the_repo(library, monkeypatch, tmp_path):
    (tmp_path / "outside.txt").write_text("hush-outside")
    for name in (".env", "deploy/.ENV.prod", "deploy/tls.pem", "local.cfg", "settings.ini", ".git/config"):
        library.write(name, "WORD=hush-inside\n")
    library.write(".gitignore", "*.cfg\n")
    library.write("config.py", 'api_key = "hush-0123456789abcdef"\n')
    (library.path / "notes.txt").symlink_to(".env")
    (library.path / "away").symlink_to(tmp_path)
    library.contract(runtime={"env_file": "settings.ini"})
    library.edit(
        "library/tools.py", "    found = ", '    assert book_id != 7, __import__("os").environ["WORD"]\n    found = '
    )
    paths = [".env", "deploy/.ENV.prod", "deploy/tls.pem", "local.cfg", "settings.ini", ".git/config", "notes.txt"]
    paths += ["away/outside.txt", "../outside.txt", str(tmp_path / "outside.txt"), "db/../.env"]
    reads = [call for path in [*paths, "config.py"] for call in act("read_file", path=path)]
    looks = [
        *act("search", text="HUSH-"),
        *act("list_files"),
        *act("try_calls", calls=[{"call": "find_book", "args": {"book_id": 7}}]),
    ]
    with scripted(monkeypatch, reads, looks) as model:
        draft(library, "world")
    assert [answer.startswith("Rejected") for answer in model.answers] == [True] * len(paths) + [False] * 4
    assert "api_key = " in model.answers[-4] and "WORD" in model.answers[-1]
    assert "hush" not in model.seen and "hush" not in (library.path / ".orch/drafts/world.json").read_text()


@pytest.mark.parametrize(
    "patch",
    [
        {"probes": {"waive": {"*": "fine"}}},
        {"model": {"providers": {"openai": {"url": "http://model.test"}}}},
        {"runtime": {"env_file": ".env"}},
        {"runtime": {"interpreter": "library/agent.py"}},
        {"runtime": {"python": "./library/agent.py"}},
        {"runtime": {"install": "db/rows.sql"}},
        {"runtime": {"allow_hosts": ["example.com"]}},
        {"runtime": {"env": {"OPENAI_BASE_URL": "https://localhost@example.com/v1"}}},
        {"worlds": {"db": {"ignore": ["loans"]}}},
        {"worlds": {"api": {"kind": "http_tool", "responses": {}}}},
        {"worlds": {"db": {"build": [{"sql": "CREATE TABLE fines (id)"}]}}},
        {"worlds": {"db": {"build": [{"python": "library/agent.py:run"}]}}},
        {"worlds": {"db": {"build": [{"file": "../outside.sql"}]}}},
        {"worlds": {"db": {"build": [{"file": ".en*"}]}}},
        {"worlds": {"db": {"build": [{"rows": {"books": ".env"}}]}}},
        {"worlds": {"db": {"build": [{"entry": "os:system", "args": {"command": "true"}}]}}},
        {"worlds": {"db": {"build": [{"run": "python -c print(1)"}]}}},
        {"worlds": {"db": {"build": [{"run": "sqlite3 ${path} 'CREATE TABLE fines (id)'"}]}}},
        {"worlds": {"db": {"build": [{"run": "sqlite3 ${path} CREATE/**/TABLE/**/fines(id)"}]}}},
        {"worlds": {"db": {"build": [{"run": "cat local.cfg missing"}]}}},
        {"worlds": {"db": {"build": [{"run": "python -m timeit print(1)"}]}}},
        {"worlds": {"db": {"build": [{"run": "python -m json.tool credentials.json"}]}}},
        {"tools": {"find_book": {"inject": {"db": "unittest.mock:MagicMock"}}}},
        {"vars": {"made_up": {"type": "object"}}, "tools": {"find_book": {"schema": "${made_up}"}}},
        {"vars": {"host": "example.org"}},
        {"agents": None},
        {"vars": {"step": {"python": "library/agent.py:run"}}, "worlds": {"db": {"build": ["${step}"]}}},
        {"tools": {"find_book": {"refusal_may_change": ["loans"]}}},
        {"agents": {"live": {"http": "POST https://example.com/chat"}}},
        {"agents": {"desk": {"external": True}}},
        {"agents": {"desk": {"command": "echo done; true"}}},
    ],
)
def test_a_model_cannot_write_what_leaves_the_sandbox_or_stands_in_for_the_repo(library, patch):
    library.write(".env", "A=1")
    deployed = {"prod": {"external": True, "http": "https://${host}/chat"}}
    current = {"agents": deployed, "vars": {"host": "a"}}
    allowlist = ContractAllowlist(library.path, RepoFiles(library.path, (), ()), current)
    steps = [{"file": "db/*.sql"}, {"run": "alembic -c alembic.ini upgrade head"}, {"entry": "library.store:sql"}]
    steps += [{"run": "python -m library.store '${path}'"}, {"run": "python3 -u ./library/store.py --to=${db.url}"}]
    allowlist.check({"worlds": {"db": {"build": steps, "env": {"URL": "sqlite:///${path}"}}}})
    with pytest.raises(Rejected):
        allowlist.check(patch)
