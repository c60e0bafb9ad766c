import pytest

from orchestrator.draft.secrets import MARKER, scrubbed

# Joined here, so that no scanner takes this file for a leak.
RANDOM = "q7Zk" + "4mWp9XbT2vLc8RnY"
BODY = RANDOM * 3


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("use {} for it", f"sk-proj-{RANDOM}"),
        ("first\\n{}", f"sk-ant-api03-{RANDOM}"),
        ("x {}.", f"ghp_{RANDOM}"),
        ("{}", f"key_{'0a1b' * 7}"),
        ("id {}", "AKIA" + "ABCDEFGH12345678"),
        ("{} ", f"eyJ{RANDOM}.{RANDOM}.{RANDOM}"),
        ("postgresql://app:{}@db:5432/x", "p@ss"),
        ("redis://:{}@cache", "hunter"),
        ("https://{}@git.example/x", RANDOM),
        ("https://x.example/hook?a=1&access_token={}&b=2", "abc"),
        ("https://hooks.slack.com/services/{}", f"T0/B0/{RANDOM}"),
        ("Authorization: Bearer {}", RANDOM),
        ('API_KEY = "{}"', "swordfish"),
        ("password: str = '{}'", "open sesame"),
        ('{{"clientSecret": "{}", "a": 1}}', "abc"),
        ('{{\\"token\\": \\"{}\\"}}', "abc"),
        ('headers["X-Api-Key"] = "{}"', "abc"),
        ('os.getenv("DB_PASSWORD", "{}")', "abc"),
        ("VAPI_SECRET={}\nPORT=1", "3f2a9c1e-77aa"),
        ("The password is {} today", "tulip99"),
    ],
)
def test_a_credential_is_replaced_and_what_is_around_it_stays(around, secret):
    clean = scrubbed(around.format(secret))
    assert clean == around.format(MARKER)
    assert scrubbed(clean) == clean


@pytest.mark.parametrize(
    "code",
    [
        'token = os.environ["TOKEN"]',
        "max_tokens=100000, token=token, password=self.password2, secret=b64_secret",
        'headers = {"Authorization": f"Bearer {token}"}',
        'url = f"postgresql://{user}:{password}@db/x?token={token}"',
        'api_key = "OPENAI_API_KEY"; secret = ""; token_type = "bearer"',
        '{"password": "The password of the account"}',
        'if pem.startswith("-----BEGIN PRIVATE KEY-----"):\n    load(pem)',
        "key_for_the_customer_record = sk_learn_compatible_estimator",
        "password = input('Password: ') or getpass('Again: ')",
        "token = base64.b64decode(raw); Basic authentication; http://localhost:8000/a@b",
    ],
)
def test_ordinary_code_is_left_alone(code):
    assert scrubbed(code) == code


@pytest.mark.parametrize("end", ["abc=\n-----END RSA PRIVATE KEY-----", ""])
def test_a_private_key_goes_and_the_lines_keep_their_numbers(end):
    text = f"a\n-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n{BODY}\n{end}\nlast line"
    clean = scrubbed(text)
    assert RANDOM not in clean
    assert clean.split("\n").index("last line") == text.split("\n").index("last line")
