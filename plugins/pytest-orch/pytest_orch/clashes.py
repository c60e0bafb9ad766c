"""orch runs in pytest's process, where a module of the user's may have the name of one of its packages."""

from importlib.util import find_spec
from pathlib import Path

# An editable install lists none of its files, so each package is known by one that it has.
_KNOWN_BY = {"orchestrator": "plugin/hooks.py", "probes": "canary.py", "world_kinds": "http_tool/envelopes.py"}


def clash() -> str:
    """What is in the way, and the way out; nothing if all is well. It imports none of them."""
    theirs = [
        spec.origin or name
        for name, file in _KNOWN_BY.items()
        if (spec := find_spec(name))
        and not any(Path(folder, file).is_file() for folder in spec.submodule_search_locations or ())
    ]
    if not theirs:
        return ""
    return (
        f"orch cannot be loaded: in pytest's process, {' and '.join(theirs)} would be imported in place of its own. "
        "Run the scenarios with `orch run`, which is not affected, and pytest with `-p no:orch`. Or rename yours."
    )
