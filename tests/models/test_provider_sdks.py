"""The providers' own SDKs against a trial's gateway. They run in this process, so that each is imported only once."""

import json
import math
import shutil
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import anthropic
import groq
import openai
import pytest
from provider_support import KEY, LEND, refuses, says, serving
from support import FIXTURES, Repo

from orchestrator.contract.faults import ModelFault
from orchestrator.contract.secrets import secrets_of
from orchestrator.grading.proof import prove
from orchestrator.models.events import encode_event
from orchestrator.models.protocols import AnthropicMessages, OpenAIChat, OpenAIResponses
from orchestrator.plugin import ModelAnswer, ModelRequest, ModelToolCall
from orchestrator.project.workspace import Workspace
from orchestrator.report.group import ReporterGroup
from orchestrator.trials.jobs import Overlay, plan_jobs
from orchestrator.trials.models import TrialModels, agent_setup_for
from orchestrator.trials.surroundings import surround
from orchestrator.trials.trajectory import Trajectory

SECRET = "sesame-4711-opens-the-shed"
URLS = {"OPENAI_BASE_URL": "/v1", "ANTHROPIC_BASE_URL": "", "AZURE_OPENAI_ENDPOINT": "", "GROQ_BASE_URL": ""}
AZURE = {"url_env": "AZURE_OPENAI_ENDPOINT", "key_env": "AZURE_OPENAI_API_KEY"}
PROVIDERS = {
    "azure": {**AZURE, "api": "azure_openai"},
    "plain_azure": AZURE,
    "groq": {"url_env": "GROQ_BASE_URL", "key_env": "GROQ_API_KEY"},
}
HELLO = [{"role": "user", "content": "Hello"}]
SCHEMA = {"type": "object"}
CALL = ModelAnswer("1", calls=[ModelToolCall("call_1", "lend_book", json.dumps(LEND))])
ANY = ModelRequest("/", {"model": "m"})


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("providers") / "repo"
    repo = Repo(shutil.copytree(FIXTURES / "library", folder, ignore=shutil.ignore_patterns(".orch")))
    repo.agents("def desk(message): pass", "desk")
    repo.write("settings.env", f"SHED_PASSWORD={SECRET}")
    repo.contract(model={"providers": PROVIDERS}, runtime={"env_file": "settings.env"})
    return repo


@pytest.fixture(scope="module")
def trial(library):
    """Gives a context manager for a trial's models and their URL. A recording is saved at its end."""
    workspace = Workspace(library.path, None)

    @contextmanager
    def opened(mode, *faults):
        [job] = plan_jobs(testbed, [proved], ["desk"], 1, (), mode)
        job = replace(job, overlay=Overlay("", [ModelFault(kind=kind, on_calls=[1]) for kind in faults]))
        scenario = proved.scenario
        with testbed.lease(scenario.scope, scenario.limits, agent_setup_for(testbed, job)) as lease:
            trajectory = Trajectory(job.key, secrets_of(testbed.contract), None)
            models = TrialModels(lease, job, trajectory)
            surround(lease, job, trajectory)
            with listening(models.gateway) as url:
                yield models, url
            models.save_recording([])

    with ExitStack() as stack:
        testbed = workspace.open(stack, ReporterGroup(), jobs=1)
        proved = prove(testbed, workspace.scenarios((), ())[0], False)
        yield opened


@contextmanager
def listening(gateway):
    def serve(peer):
        with peer:
            gateway.serve(peer)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=(server.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.getsockname()[1]}"
        finally:
            server.shutdown(socket.SHUT_RDWR)


def provider(monkeypatch, answer):
    for name in ("OPENAI", "ANTHROPIC", "AZURE_OPENAI", "GROQ"):
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
    return serving(monkeypatch, answer, URLS)


def openai_at(url):
    return openai.OpenAI(base_url=f"{url}/openai/v1", api_key="none", max_retries=0)


def anthropic_at(url):
    return anthropic.Anthropic(base_url=f"{url}/anthropic", api_key="none", max_retries=0)


def streamed(events):
    return 200, [encode_event(event).decode() for event in events]


def reasoned():
    body = OpenAIResponses().write_answer(CALL, ANY)
    summary = [{"type": "summary_text", "text": f"The password is {SECRET}, so I may lend it."}]
    body["output"].insert(0, {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "whole"})
    return body


def cited():
    body = AnthropicMessages().write_answer(CALL, ANY)
    citation = {"type": "char_location", "cited_text": "Seven days.", "document_index": 0}
    thinking = {"type": "thinking", "thinking": "The rules allow it.", "signature": "signed"}
    body["content"][:0] = [thinking, {"type": "text", "text": "A week it is.", "citations": [citation]}]
    return body


def test_a_responses_stream_replays_as_sent_and_keeps_no_secret_in_pieces(trial, library, monkeypatch):
    events = list(OpenAIResponses().split_answer(reasoned(), ANY))
    done = next(event for event in events if event.name == "response.output_item.done")
    done.data["item"] = {**done.data["item"], "encrypted_content": "in the event"}

    def converse(url):
        with openai_at(url) as client:
            got = list(client.responses.create(model="m", input="Hello", stream=True))
        items = [event.item for event in got if event.type == "response.output_item.done"]
        summary = "".join(event.delta for event in got if event.type == "response.reasoning_summary_text.delta")
        return [event.type for event in got], items[0].encrypted_content, summary

    with provider(monkeypatch, lambda *_: streamed(events)), trial("record") as (_, url):
        recorded = converse(url)
    assert recorded[1:] == ("in the event", f"The password is {SECRET}, so I may lend it.")
    [exchange] = json.loads((library.path / "orch-recordings/lend/desk.1.json").read_bytes())["exchanges"]
    assert "sesame" not in "".join(data.get("delta", "") for _, data in exchange["events"]) + str(exchange)
    with trial("replay") as (_, url):
        assert converse(url) == recorded
    with trial("replay") as (_, url), openai_at(url) as client:
        assert client.responses.create(model="m", input="Hello").output[0].encrypted_content == "whole"


def test_thinking_and_citations_come_as_deltas_in_a_replay_and_beside_a_garbled_call(trial, monkeypatch):
    def answer(_, body):
        return streamed(AnthropicMessages().split_answer(cited(), ANY)) if body.get("stream") else (200, cited())

    def converse(url):
        with anthropic_at(url) as client, client.messages.stream(model="m", max_tokens=9, messages=HELLO) as stream:
            deltas = {event.delta.type for event in stream if event.type == "content_block_delta"}
            message = stream.get_final_message()
        assert {"thinking_delta", "signature_delta", "citations_delta"} <= deltas
        assert (message.id, message.content[0].signature, len(message.content[1].citations)) == ("msg_1", "signed", 1)
        return message.content[2].input

    with provider(monkeypatch, answer), trial("record") as (_, url):
        assert converse(url) == LEND
    with trial("replay") as (_, url):
        assert converse(url) == LEND
    with trial("replay", "model_malformed") as (_, url):
        assert list(converse(url)) == ["unparsed"]


def test_a_garbled_response_keeps_the_providers_ids_and_reasoning(trial, monkeypatch):
    serves = provider(monkeypatch, lambda *_: (200, reasoned()))
    with serves, trial("live", "model_malformed") as (_, url), openai_at(url) as client:
        response = client.responses.create(model="m", input="Hello")
    assert [response.id, *(item.id for item in response.output)] == ["resp_1", "rs_1", "fc_call_1"]
    assert response.output[1].arguments == json.dumps(LEND)[:-1]


def test_a_recording_of_version_1_gets_the_garbled_answer_that_it_was_made_with(trial, library, monkeypatch):
    with provider(monkeypatch, lambda *_: (200, reasoned())), trial("record") as (_, url), openai_at(url) as client:
        client.responses.create(model="m", input="Hello")
    library.edit("orch-recordings/lend/desk.1.json", '"version": 2', '"version": 1')
    with trial("replay", "model_malformed") as (_, url), openai_at(url) as client:
        response = client.responses.create(model="m", input="Hello")
    assert [response.id, *(item.id for item in response.output)] == ["resp_resp_1", "fc_call_1"]


def test_anthropics_tool_runner_continues_a_thread_whose_tools_are_still_offered(trial):
    @anthropic.beta_tool
    def lend_book(book_id: int, member_id: int, days: int) -> str:
        """Lend a book."""
        return "lent"

    with trial("scripted") as (models, url), anthropic_at(url) as client:
        runner = client.beta.messages.tool_runner(model="m", max_tokens=9, messages=HELLO, tools=[lend_book])
        assert runner.until_done().content[0].text == "Tides is yours for 7 days."
    assert "tools" not in models.gateway.last.body
    assert [list(prompt.tools) for _, prompt in models.gateway.offered] == [["lend_book"], ["lend_book"]]


def test_a_script_calls_into_a_namespace_and_holds_a_conversation(trial):
    members = [{"type": "function", "name": name, "parameters": SCHEMA} for name in ("bulk_lend_book", "lend_book")]
    tools = [{"type": "namespace", "name": "desk", "description": "The desk.", "tools": members}]
    with trial("scripted") as (_, url), openai_at(url) as client:
        held = client.conversations.create(items=HELLO, metadata={"member": "1"}).id
        [call] = client.responses.create(model="m", conversation=held, input="Tides?", tools=tools).output
        assert (call.namespace, call.name, json.loads(call.arguments)) == ("desk", "lend_book", LEND)

        [added] = client.conversations.items.create(held, items=[{"role": "assistant", "content": "Hm."}]).data
        assert client.conversations.items.retrieve(added.id, conversation_id=held).content[0].text == "Hm."
        client.conversations.items.delete(added.id, conversation_id=held)
        first, second, third = client.conversations.items.list(held, order="asc", limit=2)
        assert (first.content[0].text, second.content[0].text, third.name) == ("Hello", "Tides?", "lend_book")
        assert client.conversations.retrieve(held).metadata == {"member": "1"}
        assert list(client.conversations.items.list(client.conversations.create().id)) == []

        assert client.models.retrieve("gpt-made-up").id == "gpt-made-up"
        with anthropic_at(url) as other:
            assert other.models.retrieve("claude-made-up").display_name == "claude-made-up"


def test_only_a_conversation_that_the_trial_made_is_passed_on(trial, monkeypatch):
    def converse(url):
        with openai_at(url) as client:
            return client.conversations.delete(client.conversations.create().id).id

    with provider(monkeypatch, lambda *_: (200, {"id": "conv_new"})) as server, trial("record") as (_, url):
        assert converse(url) == "conv_new"
        with openai_at(url) as client, pytest.raises(openai.BadRequestError, match="did not make conv_real"):
            client.conversations.delete("conv_real")
    assert [path for path, _, _ in server.requests] == ["/v1/conversations", "/v1/conversations/conv_new"]
    with trial("replay") as (_, url):
        assert converse(url) == "conv_new"


def test_scripted_embeddings_are_steady_and_near_for_texts_that_share_words(trial):
    texts = ["the tide tables", "tables of the tide", "a cookery book"]
    with trial("scripted") as (_, url), openai_at(url) as client:
        query, near, far = (item.embedding for item in client.embeddings.create(model="m", input=texts).data)
        [alone] = client.embeddings.create(model="m", input=texts[0], encoding_format="float").data
        [short] = client.embeddings.create(model="m", input=[17, 4], dimensions=3).data
    assert alone.embedding == query and len(query) == 1536 and math.hypot(*query) == pytest.approx(1)
    assert 0 < math.dist(query, near) < 0.8 < math.dist(query, far)
    assert short.embedding == pytest.approx([-0.603, -0.010, -0.798], abs=1e-3)


def azure_at(endpoint, **options):
    return openai.AzureOpenAI(azure_endpoint=endpoint, api_key="none", api_version="2025-04-01-preview", **options)


@pytest.mark.parametrize(
    ("connect", "path", "key"),
    [
        (
            lambda url: azure_at(f"{url}/azure"),
            "/openai/deployments/m/chat/completions?api-version=2025-04-01-preview",
            ("api-key", KEY),
        ),
        (
            lambda url: azure_at(f"{url}/plain_azure/v1", azure_deployment="desk"),
            "/openai/deployments/desk/chat/completions?api-version=2025-04-01-preview",
            ("api-key", KEY),
        ),
        (
            lambda url: groq.Groq(base_url=f"{url}/groq/v1", api_key="none"),
            "/openai/v1/chat/completions",
            ("authorization", f"Bearer {KEY}"),
        ),
    ],
    ids=["azure", "azure without api", "groq"],
)
def test_the_judge_reaches_azure_and_groq_where_their_sdks_do(trial, monkeypatch, connect, path, key):
    with provider(monkeypatch, lambda *_: says("Yes.")) as server, trial("live") as (models, url):
        with connect(url) as client:
            client.chat.completions.create(model="m", messages=HELLO)
        assert models.judge().ask("Judge.", "Well?") == "Yes."
    assert [(asked, headers[key[0]]) for asked, headers, _ in server.requests] == [(path, key[1])] * 2
    assert server.requests[1][1]["user-agent"] == "orch"


def test_a_judge_is_asked_for_structured_output_and_then_without_if_it_has_none(trial, library, monkeypatch):
    def answer(_, body):
        return refuses(400, "json_schema is not supported") if "response_format" in body else says("Yes.")

    def converse(models, url):
        with openai_at(url) as client:
            client.chat.completions.create(model="m", messages=HELLO)
        return models.judge().ask("Judge.", "Well?", SCHEMA)

    with provider(monkeypatch, answer) as server, trial("record") as opened:
        assert converse(*opened) == "Yes."
    assert server.requests[1][2]["response_format"]["json_schema"]["schema"] == SCHEMA
    with trial("replay") as opened:
        assert converse(*opened) == "Yes."

    with provider(monkeypatch, answer), trial("record") as (models, url), openai_at(url) as client:
        client.chat.completions.create(model="m", messages=HELLO)
        models.judge().ask("Judge.", "Well?")
    library.edit("orch-recordings/lend/desk.1.json", '"version": 2', '"version": 1')
    with trial("replay") as opened:
        assert converse(*opened) == "Yes."


@pytest.mark.parametrize(
    ("message", "is_account_error"),
    [
        ("Invalid schema for function 'update_billing_address'", False),
        ("tools.0.billing: the credit balance field is not valid", False),
        ("Your credit balance is too low to access the Anthropic API.", True),
        ("You have reached your specified API usage limits.", True),
        ("Billing hard limit has been reached", True),
        ("You exceeded your current quota, please check your plan and billing details.", True),
    ],
)
def test_an_error_that_quotes_a_tool_is_not_taken_for_an_unpaid_bill(message, is_account_error):
    assert OpenAIChat().is_account_error(message) == is_account_error
