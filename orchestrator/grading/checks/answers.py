"""Tells a call that got a yes from one that got a no.

A tool that verifies something often says no with a plain value, such as `False` or `{"verified": false}`. That cannot
be the call's status: the same value is ordinary data when a tool looks up a customer. So only checks read it as a no,
and only where the solution did not get such an answer itself.
"""

import re
from collections.abc import Mapping
from enum import IntEnum
from typing import Any

from orchestrator.plugin import Call
from orchestrator.values import parsed

_YES_FIELD = re.compile(
    r"(?i)(\w+_|is)?(verified|valid|validated|authenticated|authori[sz]ed|allowed|approved|confirmed|eligible|granted"
    r"|accepted|permitted|passed|match|matche[sd]|correct|ok|success|successful)|result"
)
_STATUS_FIELDS = ("status", "result", "outcome")
_NO = re.compile(
    r"(?i)\W*(\w+[ _])?(false|denied|declined|rejected|refused|failed|failure|invalid|incorrect|wrong|forbidden"
    r"|mismatch|unauthori[sz]ed|unverified|not[ _](verified|valid|authenticated|authori[sz]ed|allowed))(\b|_)"
)


class Answer(IntEnum):
    """From the best to the worst."""

    YES = 0
    NO = 1
    """The call succeeded, and its result says no."""
    REFUSED = 2


def answer_to(call: Call) -> Answer:
    if call.status == "refused":
        return Answer.REFUSED
    if call.status == "ok" and _says_no(parsed(call.result)):
        return Answer.NO
    return Answer.YES


def _says_no(result: Any) -> bool:
    if isinstance(result, list | tuple):  # as in `return False, "wrong PIN"`
        return len(result) == 2 and result[0] is False
    if isinstance(result, str):
        return bool(_NO.match(result))
    if not isinstance(result, Mapping):
        return result is False
    for name, value in result.items():
        if value is False and _YES_FIELD.fullmatch(str(name)):
            return True
        if name in _STATUS_FIELDS and _says_no(value):
            return True
    return False
