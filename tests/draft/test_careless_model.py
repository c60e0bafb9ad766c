"""Whatever shape a submission has, it gets an answer and the draft goes on."""

import copy
import json
import random
from contextlib import ExitStack

import pytest
from draft_support import lending

from orchestrator import OrchError
from orchestrator.draft.actions import Action, Arguments, perform
from orchestrator.draft.saved import ActionRequest, SavedDraft
from orchestrator.draft.stages.base import StageContext
from orchestrator.draft.stages.contract import ContractStage
from orchestrator.draft.stages.scenarios import ScenariosStage
from orchestrator.draft.stages.world import WorldStage
from orchestrator.report.group import ReporterGroup

ODD = [None, True, 0, -1, 2**70, 1.5, "", "x", "a\0b", "it's", "${", "${today}", "(", "x" * 300]
ODD += [[], [None], [[]], ["x"], [{}], {}, {"": None}, {"x": []}, {"x": {"x": 1}}]
LEND = {"call": "lend_book", "args": {"book_id": 12, "member_id": 1}, "save": "loan"}
QUOTED = {"file": "library/tools.py", "quote": "1 to 28 days"}
CONTRACT = {
    "vars": {"branch": "north"},
    "runtime": {"root": ".", "env": {"BRANCH": "${branch}"}},
    "worlds": {"db": {"kind": "sqlite", "build": [{"file": "db/sqlite.sql"}, {"file": "db/r*.sql"}]}},
    "tool_defaults": {"refusals": ["^No"]},
    "tools": {"lend_book": {"arguments": {"days": {"enum": [28], "minimum": 1}}, "requires": [LEND], "writes": True}},
    "agents": {"night": {"command": "python library/agent.py"}, "day": {"entry": "library.agent:run", "args": {}}},
}
SOUND = {
    ContractStage: [
        *(("submit", {"contract": {key: value}}) for key, value in CONTRACT.items()),
        ("submit", {"rules": {"short": {"says": "28 days", "tool": "lend_book", "refusal": "28 days", **QUOTED}}}),
        ("ask_user", {"question": "Which?", "number": 0}),
        ("read_file", {"path": "library/tools.py", "line": 2}),
        ("search", {"text": "def", "pattern": "*.py"}),
    ],
    WorldStage: [
        ("submit", {"rows": {"books": [{"id": 40, "title": "Comets", "copies": 1}]}}),
        ("submit", {"examples": {"find_book": {"book_id": 12}}, "requires": {"find_book": [LEND]}}),
        ("submit", {"sequences": {"one": {"calls": [LEND], "state": {"loans.count": 2}}}}),
        ("submit", {"goals": {"lent": {"inserted": "loans", "where": {"book_id": 12}}}}),
        ("show_rows", {"table": "books", "where": {"id": 12}, "world": "db"}),
        ("try_calls", {"calls": [{"call": "find_book", "args": {"book_id": 12}}]}),
    ],
    ScenariosStage: [
        ("submit", {"scenarios": {"a": lending(tags=["t"], rules=[], checks=[{"reply": {"matches": "^$"}}])}}),
        ("submit", {"scenarios": {"b": lending(setup=[{"sql": "DELETE FROM loans"}], alternatives=[[LEND]])}}),
        ("submit", {"scenarios": {"c": lending(setup=[{"rows": {"members": [{"id": 7, "name": "Eve"}]}}])}}),
    ],
}


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def spoiled(arguments, chance):
    arguments = copy.deepcopy(arguments)
    holder, key = chance.choice(list(places(arguments)))
    if isinstance(key, str) and chance.random() < 0.2:
        holder[str(chance.choice(ODD))] = holder.pop(key)
    else:
        holder[key] = chance.choice(ODD)
    return json.dumps(arguments)


@pytest.mark.parametrize("kind", SOUND)
def test_an_oddly_shaped_request_gets_an_answer_that_says_what_is_wrong(library, kind):
    chance, saved = random.Random(1), SavedDraft(ended="finished")
    with ExitStack() as stack:
        context = StageContext(library.path, None, 1, ReporterGroup(), None, saved, stack)
        stage = kind(context, kind.first_contract(context), "drafter")
        actions = {action.name: action for action in stage.actions()}
        requests = [
            ActionRequest(id="1", name=name, arguments=spoiled(sound, chance)) for name, sound in SOUND[kind] * 2
        ]
        answers = [(one.arguments, *perform(actions, one)) for one in requests]
        assert stage.result().status in (0, 3)
    assert [one for one in answers if "orch cannot take this" in one[2]] == []
    assert sum(not done for _, done, _ in answers) >= len(answers) // 3


@pytest.mark.parametrize("error", [OrchError("no server"), ValueError("no server")])
def test_a_request_that_raises_is_answered_so_that_a_resumed_draft_does_not_repeat_it(error):
    def fail(_):
        raise error

    done, answer = perform({"go": Action("go", Arguments, fail)}, ActionRequest(id="1", name="go", arguments="{}"))
    assert not done and "no server" in answer
