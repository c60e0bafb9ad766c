"""The Docker sandbox. The `docker` extra is imported only when an engine is asked for."""

from .engine import find_engine
from .pulling import is_present, python_image


def diagnose() -> str:
    """For `orch doctor`: the engine and the default image. Nothing is pulled. Raises `OrchError` with the fix."""
    engine, image = find_engine(), python_image(None)
    state = "is here" if is_present(engine, image) else "will be pulled on first use"
    lacking = f"; it cannot enforce {', '.join(engine.unenforced)}" if engine.unenforced else ""
    return f"engine {engine.version} at {engine.host}; {image} {state}{lacking}"
