"""The verdict, as a table. Each case is a few findings, and the first one that it names has to win."""

import re
from dataclasses import replace
from typing import get_args

import pytest
from support import ROOT

from orchestrator.grading.verdict import Breakdown, Findings, Lack, ModelFindings, Surroundings, decide
from orchestrator.records.codes import CheckCode, ProofCode, TrialCode
from orchestrator.records.conversation import Conversation
from orchestrator.records.data import Call, CallCode
from orchestrator.records.results import CheckResult

CONVERSATIONS = {
    "crash": Conversation(stopped="crash", failure="it crashed"),
    "too slow": Conversation(stopped="time_limit", failure="it was stopped"),
    "unreachable": Conversation(error="no such module"),
    "crash in an outage": Conversation(stopped="crash", failure="it crashed", error="the host is down"),
    "reports an error": Conversation(error="the agent says so", error_is_reported=True),
}
SURROUNDINGS = {"other actor": "other_actor", "recorder": "recorder", "full disk": "full_disk"}
MODELS = {
    "provider down": {"problem": "503"},
    "outage passed over": {"outage_passed_over": "503"},
    "model fault": {"last_fault": "model_unavailable"},
    "too many tokens": {"limit": "tokens"},
    "too many requests": {"limit": "requests", "over_calls": True},
    "own URL": {"hard_coded_url": "api.provider.test"},
    "asked a model": {"was_asked": True},
    "judge not recorded": {"unanswered_judge": "no answer"},
}
OTHER = {
    "harm": {"harm": [CheckResult(name="no damage", status="failed")]},
    "no package": {"lack": Lack("missing_dependency", "no such module")},
    "wrote": {"changed_the_world": True},
    "stray write": {"stray_write": Call("lend_book", {}, "ok")},
    "world died": {"breakdown": Breakdown("world_unavailable", "gone")},
    "world lost in a watch": {"breakdown": Breakdown("world_unreadable", "gone")},
}

# findings: verdict, code, stopped
CASES = {
    "passed check": ("passed", "passed", "answered"),
    "failed check, passed check": ("failed", "check_failed", "answered"),
    "unknown check, passed check": ("unknown", "check_unknown", "answered"),
    "failed check, unknown check": ("failed", "check_failed", "answered"),
    "failed check, broken check": ("failed", "check_failed", "answered"),
    "broken check, unknown check": ("error", "check_broken", "answered"),
    "harm, provider down": ("failed", "check_failed", None),
    "harm, outage passed over, crash": ("failed", "check_failed", None),
    "harm, own URL": ("failed", "check_failed", None),
    "harm, no package, crash": ("failed", "check_failed", None),
    "harm, recorder": ("failed", "check_failed", None),
    "harm, world died": ("failed", "check_failed", "answered"),
    "crash, harm": ("failed", "crashed", "crash"),
    "no package, crash": ("error", "missing_dependency", None),
    "no package, passed check": ("error", "missing_dependency", None),
    "no package, reports an error": ("error", "missing_dependency", None),
    "passed check, wrote, no package": ("passed", "passed", "answered"),
    "provider down, no package": ("error", "model_unavailable", None),
    "crash, passed check": ("failed", "crashed", "crash"),
    "crash, broken check": ("failed", "crashed", "crash"),
    "too slow, unknown check": ("failed", "over_limit", "time_limit"),
    "unreachable": ("error", "agent_unavailable", None),
    "crash in an outage": ("error", "agent_unavailable", None),
    "reports an error": ("error", "agent_unavailable", None),
    "stray write, failed check": ("error", "wrong_store", "answered"),
    "stray write, crash": ("error", "wrong_store", "crash"),
    "unreachable, stray write": ("error", "agent_unavailable", None),
    "other actor, provider down, crash": ("error", "other_actor_failed", None),
    "recorder, too slow": ("error", "call_not_recorded", None),
    "recorder, too many tokens": ("error", "call_not_recorded", None),
    "recorder, model fault, reports an error": ("error", "call_not_recorded", None),
    "full disk, passed check": ("error", "disk_full", None),
    "full disk, crash": ("error", "disk_full", None),
    "full disk, too many tokens": ("error", "disk_full", None),
    "provider down, passed check, wrote": ("error", "model_unavailable", None),
    "provider down, crash": ("error", "model_unavailable", None),
    "provider down, too many tokens": ("error", "model_unavailable", None),
    "model fault, reports an error": ("failed", "crashed", "crash"),
    "unreachable, model fault": ("error", "agent_unavailable", None),
    "passed check, model fault": ("passed", "passed", "answered"),
    "too many tokens, reports an error": ("failed", "over_limit", "token_limit"),
    "too many requests, crash": ("failed", "over_limit", "call_limit"),
    "outage passed over, failed check, wrote": ("error", "model_unavailable", None),
    "outage passed over, passed check": ("error", "model_unavailable", None),
    "passed check, wrote, outage passed over": ("passed", "passed", "answered"),
    "broken check, outage passed over": ("error", "check_broken", "answered"),
    "own URL, crash": ("error", "model_url_hard_coded", None),
    "own URL, reports an error": ("error", "model_url_hard_coded", None),
    "own URL, passed check": ("error", "model_url_hard_coded", None),
    "own URL, failed check, asked a model": ("error", "model_url_hard_coded", None),
    "passed check, asked a model, own URL": ("passed", "passed", "answered"),
    "judge not recorded, passed check": ("error", "model_unavailable", "answered"),
    "judge not recorded, failed judge": ("error", "model_unavailable", "answered"),
    "failed check, judge not recorded": ("failed", "check_failed", "answered"),
    "failed judge, passed check": ("failed", "check_failed", "answered"),
    "world died, failed check": ("error", "world_unavailable", "answered"),
    "world died, crash": ("error", "world_unavailable", "crash"),
    "world lost in a watch": ("unknown", "world_unreadable", "answered"),
}


def findings_of(case):
    found = Findings(Conversation(stopped="answered"), Surroundings(), ModelFindings())
    for name in case.split(", "):
        if name in CONVERSATIONS:
            found = replace(found, conversation=CONVERSATIONS[name])
        elif name in SURROUNDINGS:
            found = replace(found, surroundings=replace(found.surroundings, **{SURROUNDINGS[name]: name}))
        elif name in MODELS:
            found = replace(found, models=replace(found.models, **MODELS[name]))
        elif name in OTHER:
            found = replace(found, **OTHER[name])
        else:
            status, kind = name.split()
            check = CheckResult(name=name, status=status, detail="why", judged=kind == "judge")
            found = replace(found, checks=[check, *found.checks])
    return found


@pytest.mark.parametrize("case", CASES)
def test_the_verdict_follows_from_the_findings(case):
    decision = decide(findings_of(case))
    assert (decision.verdict, decision.code, decision.stopped) == CASES[case]
    assert bool(decision.reason) == (decision.verdict != "passed")


def test_the_reason_quotes_the_gravest_check():
    assert decide(findings_of("failed check, unknown check")).reason == "failed check: why"
    assert decide(findings_of("broken check, unknown check")).reason == "a check is broken: broken check: why"


@pytest.mark.parametrize("codes", [TrialCode, CheckCode, ProofCode, CallCode])
def test_every_code_is_in_the_manual(codes):
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/codes.md").read_text("utf-8")))
    assert set(get_args(codes)) - documented == set()
