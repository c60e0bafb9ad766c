"""Which values are secrets, and that hiding them changes no verdict and no replay."""

import base64
import json
from urllib.parse import quote

import pytest
from provider_support import desk, files_with, providing, says, with_agents

from orchestrator.contract.secrets import secrets_of
from orchestrator.formats.secret_values import secret_parts
from orchestrator.formats.secrets import Secret, Secrets
from orchestrator.project.workspace import Workspace
from orchestrator.records.data import Change
from orchestrator.records.results import Trial
from orchestrator.trials.secrets import with_secrets, without_secrets
from orchestrator.values import jsonable

KEY = "Zq9/made+up=key0"
SECRETS = {
    "STRIPE_KEY=abcdefgh": "abcdefgh",
    "DB_PASSWORD=swordfish": "swordfish",
    "apiToken=tiger-lily": "tiger-lily",
    "ACME=a1b2c3d4e5": "a1b2c3d4e5",
    "PAYMENTS=sk_live_madeupmadeup": "sk_live_madeupmadeup",
    "DATABASE_URL=postgres://app:p%40ss-word@db.test/shop": "p@ss-word",
    "CACHE=redis://app:pw@cache.test": "app:pw@",
    "HOOK=https://hooks.test/services/T1/x7Kq92LmPz41VbNr": "x7Kq92LmPz41VbNr",
    "MAPS=https://maps.test/v1?region=europe&key=openSesame": "openSesame",
    "ODBC='Server=db.test;Pwd=marmalade;'": "marmalade",
    "HEADER='Bearer letmein-please'": "letmein-please",
    """ACCOUNT='{"type": "service", "private_key": "very-private"}'""": "very-private",
}
HARMLESS = [
    *("APP_ENV=production", "MODEL=claude-sonnet-4-20250514", "OTHER=gpt-4o-mini", "AWS_REGION=us-east-1"),
    *("MAX_TOKENS=100000", "TOKEN_TTL=360000", "SORT_KEY=created_at", "POSTGRES_PASSWORD=postgres", "API_KEY=test"),
    *("AUTH_URL=https://login.test/oauth2/authorize", "SENDER=help@shop.test", "SINCE=2026-01-31", "PORT=8000"),
    *("KEY_FILE=/etc/shop/key.pem", "COMPANY=AcmeWidgets", "DEBUG=true"),
]
WRITES_ITS_KEY = """
    import base64, os
    from urllib.parse import quote
    from library.store import sql

    def set_phone(member_id: int, phone: str):
        key = os.environ["SHOP_KEY"]
        forms = {"usual": f"{key} {quote(key)} {base64.b64encode(b'me:' + key.encode())}", "rare": quote(quote(key))}
        sql("UPDATE members SET phone = ? WHERE id = ?", forms.get(phone, phone), member_id)
"""


def test_the_secrets_of_an_env_file_are_hidden_and_its_other_values_are_not(repo, monkeypatch):
    monkeypatch.setenv("ORCH_POSTGRES_URL", "postgresql://ci:team-password@db.test/postgres")
    monkeypatch.setenv("PASSED", "amqp://app:queue-password@queue.test")
    repo.write(".env", "\n".join([*SECRETS, *HARMLESS]))
    repo.contract(runtime={"env_file": ".env", "pass_env": ["PASSED"], "env": {"A": "ftp://me:in-the-contract@a.test"}})
    hide = secrets_of(Workspace(repo.path, None).contract).hide
    for secret in [*SECRETS.values(), "team-password", "queue-password", "in-the-contract"]:
        for form in (secret, quote(secret, safe=""), base64.b64encode(secret.encode()).decode()):
            assert form not in hide(f"failed: {form}."), secret
    harmless = " ".join([*HARMLESS, "pw db.test europe service"])
    assert hide(harmless) == harmless


def test_what_is_concealed_is_revealed_exactly_also_after_it_was_stored():
    secrets = Secrets([Secret("KEY", KEY)])
    value = {KEY: [quote(KEY), json.dumps(KEY), KEY.encode().hex(), b"\xff" + KEY.encode(), "<KEY>", "<KEY:literal>"]}
    value["basic"] = [base64.b64encode(f"{user}:{KEY}".encode()).decode() for user in ("", "a", "me")]
    stored = jsonable(secrets.conceal(value))
    assert "Zq9" not in str(stored) and KEY.encode().hex() not in str(stored)
    assert secrets.can_reveal(stored) and secrets.reveal(stored) == jsonable(value)
    assert not secrets.can_reveal(secrets.conceal(KEY[:10] + "…"))
    assert not Secrets([Secret("KEY", "")]).can_reveal(stored)


@pytest.mark.usefixtures("canaries_only")
def test_a_regrade_gives_the_verdicts_of_the_run_though_its_rows_hold_secrets(library, monkeypatch):
    monkeypatch.setenv("WEAK", "passed")
    library.write(".env", f"SHOP_KEY={KEY}\nDB_PASSWORD=members")
    library.write("phones.py", WRITES_ITS_KEY)
    library.contract(runtime={"env_file": ".env", "pass_env": ["WEAK"]}, tools={"set_phone": "phones:set_phone"})
    source = """
        from phones import set_phone
        def right(message): set_phone(1, message); return "Done."
        def wrong(message): set_phone(1, "<SHOP_KEY>"); return "Done."
    """
    library.agents(source, "right", "wrong")
    library.scenario(
        instruction="${form}",
        solution=[{"call": "set_phone", "args": {"member_id": 1, "phone": "${form}"}}],
        cases=[{"name": form, "form": form} for form in ("usual", "rare")],
    )

    def verdicts(report):
        return {(trial.scenario, trial.agent): trial.verdict for trial in report.trials}

    first = verdicts(library.do("run", agents=["right", "wrong"]))
    assert [verdict for _, verdict in sorted(first.items())] == ["passed", "failed"] * 2
    assert verdicts(library.do("regrade", run="last")) == first
    library.scenario(checks=[{"query": "SELECT instr(phone, 'made') > 0 FROM members WHERE id = 1", "equals": 1}])
    assert verdicts(library.do("regrade", run="last")) == first | {("lend[rare]", "right"): "unknown"}
    assert files_with(library.path / ".orch", "Zq9") == []


@pytest.mark.usefixtures("canaries_only")
def test_a_recording_has_no_secret_and_replays_with_that_key_another_or_a_dummy(library, monkeypatch):
    more = """
    from urllib.parse import quote

    def tell(message):
        key = os.environ["SHOP_KEY"]
        answer = run(message, prompt=f"Use {key}, as in ?key={quote(key)} or {quote(quote(key))}")
        assert answer == f"I used {key}"
    """
    with_agents(library, more, desk=("tell", {}))
    library.write(".env", f"SHOP_KEY={KEY}")
    library.contract(runtime={"env_file": ".env"})

    def repeats(body):
        return says(f"I used {KEY}") if body["messages"][-1]["role"] == "tool" else desk(body)

    with providing(monkeypatch, desk=repeats):
        assert library.do("run", model="record").trials[0].verdict == "passed"
    assert files_with(library.path, "Zq9") == [library.path / ".env"]
    for key in (KEY, "another/key-1", "x"):
        library.write(".env", f"SHOP_KEY={key}")
        (trial,) = library.do("run", model="replay").trials
        assert trial.verdict == "passed", trial.reason


def test_a_failed_build_probe_or_call_shows_no_secret(repo):
    repo.write(".env", f"SHOP_KEY={KEY}")
    repo.write("tools.py", "import os\ndef pay(): raise OSError('401 for ' + os.environ['SHOP_KEY'])")
    repo.contract(runtime={"env_file": ".env"}, tools={"pay": {"entry": "tools:pay", "example": {}}})
    shown = [repo.do("provision").model_dump_json(), repo.orch("call", "pay", "--json").stdout]
    repo.contract(worlds={"db": {"kind": "sqlite", "build": [{"entry": "tools:pay"}]}})
    shown.append(repo.do("provision").error)
    assert ["401 for <SHOP_KEY>" in text and "Zq9" not in text for text in shown] == [True] * 3


@pytest.mark.parametrize(
    ("value", "parts"),
    [
        ("postgresql://shop:tall#ship/s?@db.test/shop", ["tall#ship/s?"]),
        ("https://mail.test:8443/users/ann@mail.test", []),
        ("a1b2c3d4e5f6, z9y8x7w6v5u4", ["a1b2c3d4e5f6", "z9y8x7w6v5u4"]),
        ("english,german,french", []),
        ('{"installed": {"client_secret": "tall-ships", "region": "europe"}}', ["tall-ships"]),
    ],
)
def test_a_secret_is_found_in_a_list_in_nested_json_and_in_a_url_that_does_not_escape_it(value, parts):
    assert list(secret_parts(value).values()) == parts


def test_a_secret_in_the_set_ups_rows_is_put_back_for_a_regrade():
    secrets = Secrets([Secret("KEY", "tall-ships")])
    rows = [Change("tokens", "insert", None, {"token": "tall-ships"})]
    stored = without_secrets(Trial(scenario="lend", agent="right", number=1, set_up_rows=rows), secrets)
    assert stored.set_up_rows[0].after == {"token": "<KEY>"}
    assert with_secrets(stored, secrets).set_up_rows == rows
