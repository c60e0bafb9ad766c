"""Turns the effect of a fault into an HTTP response."""

import json

from orch_kinds.serving.watch import Watch
from orchestrator.net.messages import Response
from orchestrator.plugin import Effect

from .bodies import JSON

_STATUS_BY_ERROR = {"unavailable": 503, "rate_limited": 429, "timeout": 504, "invalid": 422}


def _response(effect: Effect, success_status: int) -> Response:
    headers = [("Content-Type", JSON)]
    if not effect.error:
        return Response(success_status, headers, json.dumps(effect.result).encode())
    if effect.error == "rate_limited":
        headers.append(("Retry-After", "1"))
    body = json.dumps({"error": effect.message, "detail": effect.message})
    return Response(_STATUS_BY_ERROR[effect.error], headers, body.encode())


def apply_effect(watch: Watch, effect: Effect, success_status: int) -> None:
    """Make an exchange suffer a fault. `success_status` is what the route answers with when all is well."""
    watch.delay = max(watch.delay, effect.delay)
    if not effect.runs or (watch.answer and effect.error):
        watch.answer = _response(effect, success_status)
    elif effect.error:
        watch.instead = _response(effect, success_status)
