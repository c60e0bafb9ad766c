import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest

from orchestrator.formats.secrets import Secret, Secrets

SECRET = "sk/Zq9+é 'Wx\"7Kp=\\LMN0&😀"
FORMS = [
    str,
    quote,
    quote_plus,
    repr,
    ascii,
    json.dumps,
    html.escape,
    lambda text: quote(quote_plus(text)),
    lambda text: json.dumps(repr(text.encode())),
]
LEAKS = """
    import os, urllib.parse
    from library import tools

    def run(message):
        token = os.environ["SHOP_TOKEN"]
        print(repr(token))
        tools.set_phone(1, urllib.parse.quote(token))
        raise ValueError("GET /books?" + urllib.parse.urlencode({"key": token}), token)
"""


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)


def test_a_secret_is_hidden_however_it_is_encoded_or_cut():
    hide = Secrets([Secret("SHOP_TOKEN", SECRET)]).hide
    for form in FORMS:
        assert hide(form(f"a{SECRET}z")) == form("aMARKz").replace("MARK", "<SHOP_TOKEN>")
        for end in range(form(SECRET).index("Wx"), len(form(SECRET)) - 3):
            assert "Zq9" not in hide(form(SECRET)[:end] + "…"), form(SECRET)[:end]
    for user in ("", "a:", "me:", "you:"):
        hidden = hide(base64.b64encode(f"{user}{SECRET}".encode()).decode())
        assert len(hidden.replace("<SHOP_TOKEN>", "")) < 10
    assert hide("sk/Zq9 is no secret…") == "sk/Zq9 is no secret…"


def test_no_secret_reaches_a_file_or_the_log(library, tmp_path):
    library.agents(LEAKS, "run")
    library.contract(runtime={"pass_env": ["SHOP_TOKEN"]})
    files = {name: tmp_path / name for name in ("junit", "markdown", "atif", "json")}
    result = library.orch("run", *(f"--report={name}={file}" for name, file in files.items()))
    stored = library.path.glob(".orch/runs/*/*.jsonl")
    for text in (result.stdout + result.stderr, *(file.read_text() for file in (*files.values(), *stored))):
        assert "SHOP_TOKEN" in text and "Zq9" not in text and "LMN0" not in text
