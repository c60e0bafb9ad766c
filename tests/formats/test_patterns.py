import re
import sys
import threading

import pytest

from orchestrator.formats.patterns import SlowPattern, search

TANGLED = "(a|aa)+$"
BAIT = "a" * 80 + "!"


@pytest.mark.parametrize(
    "pattern",
    ["order {id} is", "x{e}", "{d}", "{}", "o{1,2}r", "x{,2}o", r"\{id\}", "[{]i", r"\N{SPACE}is", "(?i)ORDER"],
)
@pytest.mark.parametrize("text", ["order {id} is late", "nothing"])
def test_a_pattern_means_what_it_does_to_re(pattern, text):
    assert search(pattern, text, seconds=5) == bool(re.search(pattern, text))


def test_a_pattern_that_would_backtrack_for_ever_is_ended_and_other_threads_run_meanwhile():
    done = threading.Event()
    matching = threading.get_ident()
    seen = []

    def watch():
        while not done.wait(0.001):
            seen.append(sys._current_frames()[matching].f_code.co_name)

    search(TANGLED, "a", seconds=5)  # The import and the compilation are not what is watched.
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        with pytest.raises(SlowPattern, match=r"took more than 0\.5s on 81 characters"):
            search(TANGLED, BAIT, seconds=0.5)
    finally:
        done.set()
        watcher.join()
    assert seen.count("search") > 5
