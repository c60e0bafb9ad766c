"""A faulty plugin is named and left out whole."""

import pytest

from orchestrator.plugin import Check, Reporter, hookimpl
from orchestrator.registry import Registry


class Quiet(Reporter):
    id = "quiet"


class Loud(Reporter):
    id = "loud"


def plugin(hook, *offered):
    return type("Plugin", (), {hook: hookimpl(lambda self: offered)})()


@pytest.mark.parametrize(
    ("hook", "offered", "cause"),
    [
        ("orch_reporters", [Loud, Quiet], "the id quiet is taken by first 1.0"),
        ("orch_reporters", [Loud, Loud], "the id loud is taken by second 1.0"),
        ("orch_reporters", [Loud, Reporter], "Reporter has no id"),
        ("orch_kinds", [Loud], "not a subclass of Kind"),
        ("orch_checks", [Check], "does not implement verify"),
        ("orch_reporter", [Loud], "unknown hook 'orch_reporter'"),
    ],
)
def test_nothing_is_taken_from_a_faulty_plugin(hook, offered, cause):
    registry = Registry()
    registry.add(plugin("orch_reporters", Quiet), "first 1.0")
    with pytest.raises(Exception, match=cause):
        registry.add(plugin(hook, *offered), "second 1.0")
    assert (registry.reporters, registry.providers) == ({"quiet": Quiet}, {Quiet: "first 1.0"})


def test_a_plugin_that_cannot_load_is_named_and_the_rest_work(repo):
    repo.write("quits.py", "raise SystemExit('no licence')")
    repo.write("quits-2.0.dist-info/METADATA", "Name: quits\nVersion: 2.0\n")
    repo.write("quits-2.0.dist-info/entry_points.txt", "[orch]\nquits = quits\n")
    result = repo.orch("kinds", "--json", env={"PYTHONPATH": str(repo.path)})
    assert result.returncode == 0 and "sqlite" in [kind["id"] for kind in result.json["kinds"]]
    assert result.json["problems"] == ["The plugin quits (quits 2.0) is faulty: SystemExit: no licence"]
