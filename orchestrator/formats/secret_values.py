"""Tells the secrets among a program's settings from the harmless values, which hiding would only garble."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from .secret_forms import SHORTEST

_SECRET_WORD = re.compile(
    r"\w*(KEY|SECRET|TOKEN|PASSWORD|PASSWD|PASSPHRASE|PASSCODE|CREDENTIAL)S?|PASS|PWD?|PIN|PAT|AUTH|AUTHORIZATION"
    r"|BEARER|JWT|SALT|PEPPER|SIGNATURE|COOKIE|CREDS|DSN|WEBHOOK"
)
# A name that ends so is about a secret, as TOKEN_TTL is, and does not hold one.
_SETTING_WORD = re.compile(
    r"URL|URI|HOST|DOMAIN|ENDPOINT|FILE|PATH|DIR|NAME|USER|USERNAME|HEADER|PREFIX|TYPE|MODE|METHOD|PROVIDER|BACKEND"
    r"|ALGORITHM|ISSUER|AUDIENCE|SCOPES?|ENABLED|LIMIT|LENGTH|SIZE|TTL|TIMEOUT|EXPIRY|EXPIRES|SECONDS|MINUTES|TOKENS"
)
_HARMLESS_KEY = re.compile(r"(SORT|PRIMARY|FOREIGN|PARTITION|RANGE|CACHE|ROUTING|PROJECT)_?KEY")
# These are what images and samples come with. They are no secret, and are ordinary words in any text.
_DEFAULT_VALUE = re.compile(
    r"(?i)postgres(ql)?|password|secret|changeme|example|default|testing|unused|enabled|disabled|required|.*placeholder.*"
)
_VENDORS_KEY = re.compile(r"(sk|rk|whsec|gh[pousr]|github_pat|glpat|xox[a-z]|hf|gsk)[_-][\w-]{10,}")
_URL = re.compile(r"[A-Za-z][\w+.-]*://(?:([^/?#\s]*)@)?[^/?#\s]*([^?#\s]*)(?:\?([^#\s]*))?")
# SQLAlchemy takes a password with an unescaped /, ? or #. Digits before one of those are a port.
_UNESCAPED_LOGIN = re.compile(r"://([^:/@\s]*:(?!\d+[/?#])[^@\s]*[/?#][^@\s]*)@")
_LIST = re.compile(r"[\w.+/=-]+(\s*,\s*[\w.+/=-]+)+")
_IN_CONNECTION_STRING = re.compile(r"(?i)(?:^|[;\s])(?:password|pwd|\w*key)=([^;\s]+)")
_IN_HEADER = re.compile(r"(?i)(?:bearer|basic|token) +(\S+)")


def is_secret(name: str, value: str) -> bool:
    """Whether a setting is a secret as a whole, by its name or by how its value looks. A URL has secret parts."""
    if len(value) < SHORTEST or _DEFAULT_VALUE.fullmatch(value) or _URL.match(value):
        return False
    return _is_secret_name(name) or _looks_random(value)


def secret_parts(value: str) -> dict[str, str]:
    """Return the credentials within a URL, a connection string, a header, a list or JSON. Each may stand alone."""
    parts: dict[str, str] = {}
    for name, part in _parts(value):
        if len(part) >= SHORTEST and part != value and part not in parts.values():
            label = re.sub(r"\W", "_", name)
            parts[f"{label}{len(parts) + 1}" if label in parts else label] = part
    return parts


def _parts(value: str) -> Iterator[tuple[str, str]]:
    for login, path, query in _URL.findall(value):
        yield from _login_parts(login)
        yield from (("path", segment) for segment in path.split("/") if len(segment) >= 16 and _looks_random(segment))
        for name, _, text in (pair.partition("=") for pair in query.split("&")):
            if is_secret(name, unquote(text)):
                yield name, unquote(text)
    for login in _UNESCAPED_LOGIN.findall(value):
        yield from _login_parts(login)
    if _LIST.fullmatch(value):
        yield from (("item", item.strip()) for item in value.split(",") if _looks_random(item.strip()))
    for password in _IN_CONNECTION_STRING.findall(value):
        if not _DEFAULT_VALUE.fullmatch(password):
            yield "password", password
    header = _IN_HEADER.fullmatch(value)
    if header:
        yield "token", header[1]
    if value.startswith("{"):
        with suppress(ValueError, RecursionError):
            yield from _json_parts("", json.loads(value))


def _json_parts(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for member, item in value.items():
            yield from _json_parts(member, item)
    elif isinstance(value, list):
        for item in value:
            yield from _json_parts(name, item)
    elif isinstance(value, str) and is_secret(name, value):
        yield name, value


def _login_parts(login: str) -> Iterator[tuple[str, str]]:
    user, _, written = login.partition(":")
    password = unquote(written)
    if "${" in login:
        return
    if _looks_random(user):
        yield "token", user
    if len(password) >= SHORTEST and password != user and not _DEFAULT_VALUE.fullmatch(password):
        yield "password", password
    elif password:  # It could be any word, so it is hidden only where it stands as a password.
        yield "login", f"{user}:{password}@"


def _is_secret_name(name: str) -> bool:
    words = re.findall(r"[A-Z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper())
    if not words or _SETTING_WORD.fullmatch(words[-1]) or _HARMLESS_KEY.search(name.upper()):
        return False
    return any(_SECRET_WORD.fullmatch(word) for word in words)


def _looks_random(value: str) -> bool:
    """Names of models, regions and versions have digits too, but in short groups of their own."""
    if _VENDORS_KEY.match(value):
        return True
    for run in re.findall(r"[A-Za-z0-9]{8,}", value):
        switches = len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])", run))
        changes_case_often = len(re.findall("[a-z][A-Z]", run)) * 5 > len(run)
        if switches >= 3 or (switches and len(run) >= 12) or changes_case_often or len(run) >= 28:
            return True
    return False
