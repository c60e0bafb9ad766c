"""The one client of the simulated user, the judge and `orch draft`, against a provider on loopback."""

import base64
import os

import pytest
from provider_support import KEY, piece, refuses, says, serving

from orchestrator.contract.load import load_contract
from orchestrator.contract.models import Role
from orchestrator.draft.endpoint import ProviderFailed, choose
from orchestrator.errors import InputError
from orchestrator.models.client import ModelClient, RequestFailed
from orchestrator.models.live import Live
from orchestrator.models.providers import upstreams
from orchestrator.plugin import ModelMessage, ModelPrompt
from orchestrator.registry import installed

PROMPT = ModelPrompt([ModelMessage("system", "Be brief."), ModelMessage("user", "Hello?")])
ROLE = Role(name="desk")


@pytest.fixture
def contract(repo, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    return load_contract(repo.path, installed(), None, "version: 1")


def answering(monkeypatch, *answers):
    remaining = list(answers)
    return serving(monkeypatch, lambda *_: remaining.pop(0), {"OPENAI_BASE_URL": "/v1"})


def client(contract, pauses):
    known = upstreams(contract, {})
    return ModelClient(known["openai"], Live(known, lambda: 30).reply, pauses.append)


def test_a_busy_provider_is_tried_again_after_the_pause_that_it_asks_for(contract, monkeypatch):
    pauses = []
    with answering(monkeypatch, (*refuses(429), {"Retry-After": "7"}), refuses(503), says("<think>Hm.</think> Hi.")):
        answer = client(contract, pauses).complete(ROLE, PROMPT, 100)
    assert (answer.text, answer.input_tokens, pauses) == ("Hi.", 11, [7, 2])


@pytest.mark.parametrize(
    ("answer", "tries", "said"),
    [
        (refuses(500), 3, "500 not now"),
        ((*refuses(429), {"Retry-After": "86400"}), 3, "429 not now"),
        ((200, [piece("Hi.", "stop")]), 3, "a stream, which was not asked for"),
        (refuses(400), 1, "400 not now"),
        ((401, {"message": f"bad key {KEY}"}), 1, "401 bad key orch-placeholder"),
    ],
)
def test_a_request_is_tried_three_times_at_most_and_once_if_it_is_refused(contract, monkeypatch, answer, tries, said):
    pauses = []
    with answering(monkeypatch, *[answer] * 4) as server, pytest.raises(RequestFailed, match=said):
        client(contract, pauses).complete(ROLE, PROMPT, 100)
    assert (len(server.requests), pauses) == (tries, [0.5, 2][: tries - 1])


def test_options_are_sent_but_cannot_ask_for_a_stream_and_missing_counts_are_estimated(contract, monkeypatch):
    role = Role(name="desk", options={"temperature": 0, "stream": True})
    with answering(monkeypatch, (200, says("Hi.")[1] | {"usage": {"prompt_tokens": "many"}})) as server:
        answer = client(contract, []).complete(role, PROMPT, 100)
    [(_, _, body)] = server.requests
    assert sorted(body) == ["messages", "model", "temperature"]
    assert answer.input_tokens > 0 and answer.output_tokens > 0


def test_a_draft_takes_a_servers_only_model_and_lists_several(contract, monkeypatch):
    listings = [(200, {"data": [{"id": name} for name in names]}) for names in (["small"], ["small", "large"])]
    with answering(monkeypatch, *listings) as server:
        assert choose(contract, None, None, None)[1].name == "small"
        with pytest.raises(InputError, match=r"--model NAME.* has: small, large"):
            choose(contract, None, None, None)
    assert [path for path, _, _ in server.requests] == ["/v1/models"] * 2


def test_a_login_in_the_url_is_sent_and_is_in_no_message(contract, monkeypatch):
    login = base64.b64encode(b"ann:open-sesame").decode()
    with answering(monkeypatch, refuses(403, f"open-sesame and {login} are wrong")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", os.environ["OPENAI_BASE_URL"].replace("//", "//ann:open-sesame@"))
        endpoint, role = choose(contract, "desk", None, None)
        with pytest.raises(ProviderFailed, match="answered 403") as failure:
            endpoint.complete(role, PROMPT)
    assert server.requests[0][1]["authorization"] == f"Basic {login}"
    assert "sesame" not in str(failure.value) and login not in str(failure.value)
