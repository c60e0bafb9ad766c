"""Take what looks like a credential out of free text or source code.

The text is a stranger's and may be huge, so each pattern starts at a fixed word or at the start of a run, and never
gives back what it has read.
"""

import re

MARKER = "[secret]"

# A private key in PEM form: its first line, its body, and the start of its last line if it has one.
_KEY_BLOCK = re.compile(r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----)((?:[^-]++|-(?!----))*+)(?=(-----END)?)")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{32}")
_KEY_LINES = re.compile(r"(?:(?:\s|\\[nr])*+[A-Za-z0-9+/=]{16,}+)*+")
# A key that starts with a vendor's prefix. An ordinary name can start in the same way.
_SHAPES = re.compile(
    r"""(?:(?<![A-Za-z0-9_-])|(?<=\\[nt])|(?<=%20)|(?<=%3D))(?:
      (?:sk|pk|rk|xai|pplx|glpat|pypi|xox[a-z]|xapp|tvly|pa|fc|GOCSPX)-
    | (?:sk|rk|whsec|gh[pousr]|github_pat|hf|gsk|r8|npm|key|shp(?:at|ss|ca)|dop_v1|lsv2|pcsk|sb_secret|ntn|secret|cal)_
    | AIza | ya29\. | SG\.[\w-]{16,40}+\. | [0-9]{8,10}:AA
    )[\w-]{16,}+""",
    re.X | re.A,
)
# A key whose whole form is known, such as an AWS key id or a JWT.
_EXACT = re.compile(
    r"(?<![\w-])(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b|SK[0-9a-f]{32}\b|eyJ[\w-]{8,}+\.[\w-]{4,}+\.[\w-]*+"
    r"|pat\w{14}\.[0-9a-f]{64})",
    re.A,
)
# A webhook whose path is the credential.
_HOOK = re.compile(
    r"(hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/|hooks\.zapier\.com/hooks/"
    r"|hook\.\w{2,8}\.make\.com/|api\.telegram\.org/bot)([\w/:-]{12,}+)"
)
_URL_PASSWORD = re.compile(r"(://[^\s/:@\"'`]{0,200}+:)((?:[^\s/@\"'`]{1,200}+@){1,4}+)")
_URL_TOKEN = re.compile(r"(://)([\w-]{20,200}+)(?=@)")
_QUERY = re.compile(r"([?&;]([\w.-]{1,60}+)=)([^\s&#\"'`<>)\\,;]++)")
_BEARER = re.compile(r"(?i)\b((?:bearer|basic|token) ++)([\w.~+/=-]{8,}+)")
# A word that says that the value beside it is a secret.
_WORD = (
    r"(?:(?:api|access|secret|private|auth|signing|encryption|license|master|service|app|account|admin|role)[_ -]?key"
    r"|secret|pass(?:word|wd|phrase|code)|(?<![a-z])(?:pwd|pass)|token|credentials?|authorization)"
)
# password = "…", in the syntax of any common language.
_QUOTED = re.compile(
    rf"""(?i)({_WORD}(?:\\?["'`]\]?)?[ \t]{{0,40}}+(?::[ \t]?[\w\[\]|. ]{{1,40}}+=|:=|=>|[!=]=|[:=])\s{{0,80}}+"""
    r"""(?:\(\s{0,80}+|SecretStr\()?[bruf]{0,2}+(\\?["'`]|"{3}))((?:(?!\2)(?:[^\\\n]|\\.)){1,4000}+)(?=\2)"""
)
# os.getenv("PASSWORD", "…")
_DEFAULT = re.compile(rf"""(?i)((?:getenv|environ\.get|setdefault)\(["']\w{{0,60}}{_WORD}["'], ?(["']))([^"'\n]++)""")
# password: …, with no quotes.
_BARE = re.compile(rf"(?i)({_WORD}(?: is:? |[ \t]?[:=][ \t]{{0,8}}+))([^\s\"'`,;&()\[\]{{}}<>]{{6,}}+)(?![(\[])")
_QUERY_NAME = re.compile(rf"(?i)(?:{_WORD}|(?<![a-z])(?:key|sig|auth|jwt|code)|signature)$")
# What stands in for a value, such as ${TOKEN}, <key> or ***.
_PLACEHOLDER = re.compile(r"(?i)(?:(?:bearer|basic|token) ?)?(?:\$?\{.*\}|\$\w+|<.*>|%\(?\w*\)?s|\[secret\]|\*+|\.+|)")
# A name in code, such as API_KEY, settings.token or api_key2.
_NAME = re.compile(r"[A-Z]+(?:_[A-Z]+)+|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+\.?|[a-z]+[0-9]{0,3}(?:_[a-z]+[0-9]{0,3})+")


def scrubbed(text: str) -> str:
    """Return the text with `MARKER` in place of each credential. Every line keeps its number."""
    text = _KEY_BLOCK.sub(_hide_key_block, text)
    text = _EXACT.sub(MARKER, text)
    text = _SHAPES.sub(_hide_prefixed_key, text)
    text = _HOOK.sub(rf"\1{MARKER}", text)
    text = _URL_PASSWORD.sub(_hide_url_password, text)
    text = _URL_TOKEN.sub(_hide_if_random, text)
    text = _QUERY.sub(_hide_query_value, text)
    text = _QUOTED.sub(_hide_quoted_value, text)
    text = _DEFAULT.sub(_hide_quoted_value, text)
    text = _BEARER.sub(_hide_if_random, text)
    return _BARE.sub(_hide_if_random, text)


def _hide_key_block(found: re.Match[str]) -> str:
    first_line, body, last_line = found.groups()
    key = body
    if not last_line:  # the key is cut short, and other text may follow it
        key_lines = _KEY_LINES.match(body)
        key = key_lines[0] if key_lines else ""
    if not _KEY_LINE.search(key):
        return found[0]
    return first_line + MARKER + "\n" * key.count("\n") + body[len(key) :]


def _hide_prefixed_key(found: re.Match[str]) -> str:
    for run in re.findall(r"[A-Za-z0-9]{12,}", found[0]):
        if re.search("[0-9]|[a-z][A-Z]|^[A-Z]+$", run):
            return MARKER
    return found[0]


def _hide_url_password(found: re.Match[str]) -> str:
    before, password = found.groups()
    if _PLACEHOLDER.fullmatch(password.removesuffix("@")):
        return found[0]
    return f"{before}{MARKER}@"


def _hide_query_value(found: re.Match[str]) -> str:
    before, name, value = found.groups()
    is_placeholder = value[0] in "{$%["
    is_ordinary = name.lower() in ("key", "code") and len(value) < 12
    if is_placeholder or is_ordinary or not _QUERY_NAME.search(name):
        return found[0]
    return before + MARKER


def _hide_quoted_value(found: re.Match[str]) -> str:
    before, _quote, value = found.groups()
    is_sentence = value.count(" ") > 1 and "phrase" not in before.lower()  # a message or a description
    is_variable_or_symbols = re.fullmatch(r"[A-Z]+(_[A-Z]+)+|\W*", value[:200])
    if is_sentence or is_variable_or_symbols or _PLACEHOLDER.fullmatch(value):
        return found[0]
    return before + MARKER


def _hide_if_random(found: re.Match[str]) -> str:
    before, value = found.groups()
    if value.startswith("$") or not _is_random(value):
        return found[0]
    return before + MARKER


def _is_random(value: str) -> bool:
    """Return whether a value looks unlike a word or a name in code."""
    start = value[:200]
    if _NAME.fullmatch(start):
        return False
    changes_case_often = len(re.findall("[a-z][A-Z]", start)) * 6 > len(start)
    return changes_case_often or bool(re.search("[0-9]", value))
