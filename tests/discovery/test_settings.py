import pytest

INSISTS = "import os\nVALUE = {}\nif not VALUE:\n    raise SystemExit\n"
CLASS = (
    "from pydantic_settings import BaseSettings\nclass Settings(BaseSettings):\n    seats: int\n    theme: str = 'a'\n"
)

SETTINGS = {
    "a subscript": ({"store.py": "import os\nos.environ['SMS_TOKEN']\n"}, {"env": {"SMS_TOKEN": "placeholder"}}),
    "a check": (
        {"store.py": INSISTS.format("os.getenv('SMS_URL')")},
        {"env": {"SMS_URL": "https://placeholder.invalid"}},
    ),
    "a default after or": ({"store.py": INSISTS.format("os.getenv('SMS_URL') or 'http://sms'")}, {}),
    "an optional variable": ({"store.py": "import os\nos.getenv('THEME')\n"}, {}),
    "a settings class": ({"store.py": CLASS}, {"env": {"SEATS": "1"}}),
    "an example's value, unless it is a secret": (
        {"store.py": "import os\nos.environ['ZONE'], os.environ['SMS_KEY']\n", ".env.example": "ZONE=eu\nSMS_KEY=k\n"},
        {"env": {"ZONE": "eu", "SMS_KEY": "placeholder"}},
    ),
    "a model's key": ({"store.py": INSISTS.format("os.getenv('MY_LLM_KEY')")}, {"pass_env": ["MY_LLM_KEY"]}),
    "a model's name": ({"store.py": "MODEL = 'groq:llama-3'\n"}, {"pass_env": ["GROQ_API_KEY"]}),
    "Django's settings module": (
        {"store.py": "", "manage.py": "import os\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'site.base')\n"},
        {"env": {"DJANGO_SETTINGS_MODULE": "site.base"}},
    ),
}


@pytest.mark.parametrize(("files", "runtime"), SETTINGS.values(), ids=SETTINGS)
def test_what_an_import_needs_is_set_and_nothing_else(discovered, files, runtime):
    assert discovered(files).get("runtime") == runtime


def test_a_setting_whose_default_cannot_be_read_is_taken_from_the_repos_own_object(discovered):
    tools = """
    from pydantic_ai import Agent, RunContext
    from pydantic_settings import BaseSettings
    from yarl import URL
    class Settings(BaseSettings):
        rates: URL = URL.build(host="rates")
    settings = Settings()
    class Rates:
        def __init__(self, address): ...
    agent = Agent()
    @agent.tool
    def rate(ctx: RunContext[Rates]): ...
    def main():
        agent.run_sync("", deps=Rates(settings.rates))
    """
    assert discovered({"tools.py": tools}).get("tools", "rate", "inject", "address") == "tools:settings.rates"


def test_an_interface_is_given_the_class_that_can_be_made(discovered):
    tools = """
    from typing import Dict, Optional, Protocol
    from langchain_core.tools import tool
    class Diary(Protocol):
        def book(self): ...
    class RemoteDiary:
        def __init__(self, client): ...
        def book(self): ...
    class PaperDiary:
        def book(self): ...
    def build(diary: Diary, notes: Optional[Dict[str, str]]):
        @tool
        def book():
            "Books."
        return [book]
    """
    draft = discovered({"tools.py": tools})
    assert (draft.get("tools", "book", "inject"), draft.get("vars")) == ({"diary": "tools:PaperDiary"}, {"notes": {}})


def test_a_session_comes_from_the_function_that_opens_one(discovered):
    tools = """
    from langchain_core.tools import tool
    from sqlalchemy.orm import Session, sessionmaker
    def make_sessions():
        return sessionmaker()
    def open_session():
        return make_sessions()()
    def build(session: Session):
        @tool
        def book():
            "Books."
        return [book]
    """
    assert discovered({"tools.py": tools}).get("tools", "book", "inject") == {"session": "tools:open_session"}


def test_an_example_file_that_cannot_be_read_is_named_with_the_cause(discovered):
    example = "# réglages\nZONE=eu\n".encode("cp1252")
    draft = discovered({"store.py": "import os\nos.environ['ZONE']\n", ".env.example": example})
    (question,) = [question for question in draft.questions if "example" in question.where]
    assert "was not read" in question.question
    assert "UTF-8" in question.question
