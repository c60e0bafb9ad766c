from orchestrator.registry import installed
from orchestrator.testing import KindConformance

# The plugins under plugins/ run the suite in their own tests.
for _name, _kind in installed().kinds.items():
    if installed().providers[_kind].startswith("orch-sandbox"):
        globals()[f"Test_{_name}"] = type(f"Test_{_name}", (KindConformance,), {"kind": _name})
