"""Faults, as HTTP has them."""

import json

from orch_kinds.serving.messages import Response
from orch_kinds.serving.relay import Watch
from orchestrator.plugin import Effect

from .bodies import JSON

_STATUS = {"unavailable": 503, "rate_limited": 429, "timeout": 504, "invalid": 422}


def _response(effect: Effect, success: int) -> Response:
    if effect.error:
        wait = [("Retry-After", "1")] if effect.error == "rate_limited" else []
        body = json.dumps({"error": effect.message, "detail": effect.message})
        return Response(_STATUS[effect.error], [("Content-Type", JSON), *wait], body.encode())
    return Response(success, [("Content-Type", JSON)], json.dumps(effect.result).encode())


def strike(watch: Watch, effect: Effect, success: int) -> None:
    """`success` is the status with which the route answers when all is well."""
    watch.delay = max(watch.delay, effect.delay)
    if not effect.runs or (watch.answer and effect.error):
        watch.answer = _response(effect, success)
    elif effect.error:
        watch.instead = _response(effect, success)
