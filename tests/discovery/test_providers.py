import pytest
from ruamel.yaml import YAML

READS = "import os\nos.environ['MISTRAL_API_KEY']\n"
URL = "https://models.example.com/v1"


def asked(draft):
    return any("base URL" in one.question for one in draft.questions)


def test_a_base_url_that_is_named_like_a_models_key_becomes_a_provider(discovered):
    draft = discovered({"store.py": READS + f"os.getenv('MISTRAL_BASE_URL', '{URL}'), os.getenv('SMS_URL', '{URL}')"})
    provider = {"url_env": ["MISTRAL_BASE_URL"], "url": URL, "key_env": "MISTRAL_API_KEY"}
    assert (draft.get("model"), asked(draft)) == ({"providers": {"mistral": provider}}, False)


@pytest.mark.parametrize("url", ["", ", 'https://me:secret@models.example.com'", ", 'https://a.example.com?key=1'"])
def test_a_base_url_with_no_default_or_with_a_secret_is_a_question(discovered, url):
    draft = discovered({"store.py": READS + f"os.getenv('MISTRAL_BASE_URL'{url})"})
    assert (draft.get("model"), asked(draft)) == ({}, True)


def test_a_client_that_reads_its_own_variable_becomes_a_provider_in_the_written_contract(library):
    (library.path / "orch.yaml").unlink()
    app = "from library.tools import lend_book\ndef ask():\n    import langchain_groq as g\n"
    library.write("app.py", app + "    g.ChatGroq().bind_tools([lend_book])")
    contract = YAML(typ="safe").load(library.orch("discover").stdout)
    assert "GROQ_BASE_URL" in contract["model"]["providers"]["groq"]["url_env"]


def test_azures_key_brings_a_provider_with_azures_paths(discovered):
    draft = discovered({"store.py": "import os\nos.environ['AZURE_OPENAI_API_KEY']\n"})
    assert (draft.get("model", "providers", "azure")["api"], asked(draft)) == ("azure_openai", False)
