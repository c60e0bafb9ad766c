"""The Docker sandbox. The `docker` extra is imported only when an engine is asked for."""

from .engine import find_engine
from .pulling import is_present, python_image


def diagnose() -> str:
    """Describe the engine and the default image for `orch doctor`, or raise `OrchError` with the fix.

    Nothing is pulled.
    """
    engine = find_engine()
    image = python_image(None)
    state = "is here" if is_present(engine, image) else "will be pulled on first use"
    description = f"engine {engine.version} at {engine.host}; {image} {state}"
    if engine.unenforced:
        description += f"; it cannot enforce {', '.join(engine.unenforced)}"
    return description
