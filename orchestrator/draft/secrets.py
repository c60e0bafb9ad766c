"""Takes what looks like a credential out of free text or source code.

The text is a stranger's and may be huge, so each pattern starts at a fixed word or at the start of a run, and never
gives back what it has read.
"""

import re

MARKER = "[secret]"

_KEY_BLOCK = re.compile(r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----)((?:[^-]++|-(?!----))*+)(?=(-----END)?)")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{32}")
_KEY_LINES = re.compile(r"(?:(?:\s|\\[nr])*+[A-Za-z0-9+/=]{16,}+)*+")
_SHAPES = re.compile(
    r"""(?:(?<![A-Za-z0-9_-])|(?<=\\[nt])|(?<=%20)|(?<=%3D))(?:
      (?:sk|pk|rk|xai|pplx|glpat|pypi|xox[a-z]|xapp|tvly|pa|fc|GOCSPX)-
    | (?:sk|rk|whsec|gh[pousr]|github_pat|hf|gsk|r8|npm|key|shp(?:at|ss|ca)|dop_v1|lsv2|pcsk|sb_secret|ntn|secret|cal)_
    | AIza | ya29\. | SG\.[\w-]{16,40}+\. | [0-9]{8,10}:AA
    )[\w-]{16,}+""",
    re.X | re.A,
)
_EXACT = re.compile(
    r"(?<![\w-])(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b|SK[0-9a-f]{32}\b|eyJ[\w-]{8,}+\.[\w-]{4,}+\.[\w-]*+"
    r"|pat\w{14}\.[0-9a-f]{64})",
    re.A,
)
_HOOK = re.compile(
    r"(hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/|hooks\.zapier\.com/hooks/"
    r"|hook\.\w{2,8}\.make\.com/|api\.telegram\.org/bot)([\w/:-]{12,}+)"
)
_URL_PASSWORD = re.compile(r"(://[^\s/:@\"'`]{0,200}+:)((?:[^\s/@\"'`]{1,200}+@){1,4}+)")
_URL_TOKEN = re.compile(r"(://)([\w-]{20,200}+)(?=@)")
_QUERY = re.compile(r"([?&;]([\w.-]{1,60}+)=)([^\s&#\"'`<>)\\,;]++)")
_BEARER = re.compile(r"(?i)\b((?:bearer|basic|token) ++)([\w.~+/=-]{8,}+)")
_WORD = (
    r"(?:(?:api|access|secret|private|auth|signing|encryption|license|master|service|app|account|admin|role)[_ -]?key"
    r"|secret|pass(?:word|wd|phrase|code)|(?<![a-z])(?:pwd|pass)|token|credentials?|authorization)"
)
_QUOTED = re.compile(
    rf"""(?i)({_WORD}(?:\\?["'`]\]?)?[ \t]{{0,40}}+(?::[ \t]?[\w\[\]|. ]{{1,40}}+=|:=|=>|[!=]=|[:=])\s{{0,80}}+"""
    r"""(?:\(\s{0,80}+|SecretStr\()?[bruf]{0,2}+(\\?["'`]|"{3}))((?:(?!\2)(?:[^\\\n]|\\.)){1,4000}+)(?=\2)"""
)
_DEFAULT = re.compile(rf"""(?i)((?:getenv|environ\.get|setdefault)\(["']\w{{0,60}}{_WORD}["'], ?(["']))([^"'\n]++)""")
_BARE = re.compile(rf"(?i)({_WORD}(?: is:? |[ \t]?[:=][ \t]{{0,8}}+))([^\s\"'`,;&()\[\]{{}}<>]{{6,}}+)(?![(\[])")
_QUERY_NAME = re.compile(rf"(?i)(?:{_WORD}|(?<![a-z])(?:key|sig|auth|jwt|code)|signature)$")
_PLACEHOLDER = re.compile(r"(?i)(?:(?:bearer|basic|token) ?)?(?:\$?\{.*\}|\$\w+|<.*>|%\(?\w*\)?s|\[secret\]|\*+|\.+|)")
_NAME = re.compile(r"[A-Z]+(?:_[A-Z]+)+|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+\.?|[a-z]+[0-9]{0,3}(?:_[a-z]+[0-9]{0,3})+")


def _is_random(value: str) -> bool:
    """Unlike a word or a name in code."""
    mixed = len(re.findall("[a-z][A-Z]", value[:200])) * 6 > len(value[:200])
    return (mixed or bool(re.search("[0-9]", value))) and not _NAME.fullmatch(value[:200])


def _block(found: re.Match[str]) -> str:
    head, body, ended = found.groups()
    lines = _KEY_LINES.match(body)
    key = body if ended else lines[0] if lines else ""
    return head + MARKER + "\n" * key.count("\n") + body[len(key) :] if _KEY_LINE.search(key) else found[0]


def _shape(found: re.Match[str]) -> str:
    runs = re.findall(r"[A-Za-z0-9]{12,}", found[0])
    return MARKER if any(re.search("[0-9]|[a-z][A-Z]|^[A-Z]+$", run) for run in runs) else found[0]


def _literal(found: re.Match[str]) -> str:
    """A sentence is a message or a description, and a name in capitals is that of a variable."""
    value = found[3]
    is_prose = value.count(" ") > 1 and "phrase" not in found[1].lower()
    harmless = is_prose or _PLACEHOLDER.fullmatch(value) or re.fullmatch(r"[A-Z]+(_[A-Z]+)+|\W*", value[:200])
    return found[0] if harmless else found[1] + MARKER


def _query(found: re.Match[str]) -> str:
    secret = _QUERY_NAME.search(found[2]) and found[3][0] not in "{$%["
    vague = found[2].lower() in ("key", "code") and len(found[3]) < 12
    return found[1] + MARKER if secret and not vague else found[0]


def _password(found: re.Match[str]) -> str:
    return found[0] if _PLACEHOLDER.fullmatch(found[2][:-1]) else f"{found[1]}{MARKER}@"


def _if_random(found: re.Match[str]) -> str:
    return found[1] + MARKER if _is_random(found[2]) and found[2][0] != "$" else found[0]


def scrubbed(text: str) -> str:
    """With `MARKER` for each credential. Every line keeps its number."""
    text = _KEY_BLOCK.sub(_block, text)
    text = _EXACT.sub(MARKER, text)
    text = _SHAPES.sub(_shape, text)
    text = _HOOK.sub(rf"\1{MARKER}", text)
    text = _URL_PASSWORD.sub(_password, text)
    text = _URL_TOKEN.sub(_if_random, text)
    text = _QUERY.sub(_query, text)
    text = _QUOTED.sub(_literal, text)
    text = _DEFAULT.sub(_literal, text)
    text = _BEARER.sub(_if_random, text)
    return _BARE.sub(_if_random, text)
