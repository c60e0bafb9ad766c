"""orch runs in pytest's process, where a module of the user's may also be called `orchestrator`."""

from importlib.util import find_spec
from pathlib import Path


def name_clash() -> str:
    """Return an error message if another module would be imported in place of orch, or else empty text.

    The module is looked up without being imported.
    """
    spec = find_spec("orchestrator")
    if spec is None:
        return ""
    # An editable install lists none of its files, so orch's package is known by one that it has.
    for folder in spec.submodule_search_locations or ():
        if Path(folder, "plugin/hooks.py").is_file():
            return ""
    return (
        f"orch cannot be loaded: in pytest's process, {spec.origin or spec.name} would be imported in place of its "
        "own. Run the scenarios with `orch run`, which is not affected, and pytest with `-p no:orch`. Or rename yours."
    )
