"""import-linter holds the packages to their layers. This holds the files within them."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest

PACKAGES = ("orchestrator", "orch_kinds", "orch_probes", "orch_mysql", "orch_redis", "pytest_orch")


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    assert len(imports) > 400
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" → ".join(error.args[1]))
