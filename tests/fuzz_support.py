"""What the properties in tests/fuzz share. `FUZZ=20` runs twenty times their examples, from a fresh seed."""

import os

from hypothesis import Phase, settings
from hypothesis import strategies as st

TIMES = int(os.environ.get("FUZZ") or 0)
MARKS = [*"'\"`\\$;#%?()[]{}*&|<>=~!- \t\n\r", "--", "/*", "*/", "$$", "${v}", "$(", "\\.", "\n\\.\n", "\\N", "é", "🍵"]
# Any text, and more often text made of what means something to SQL or a shell.
TEXT = st.lists(
    st.sampled_from([*MARKS, "a", "E", "0"]) | st.characters(codec="utf-8", min_codepoint=1), max_size=6
).map("".join)


def examples(number):
    """Examples are small, and shrinking one against a real server takes minutes, so they are shown as found."""
    return settings(max_examples=number * (TIMES or 1), derandomize=not TIMES, phases=[Phase.generate])


@st.composite
def mutated(draw, texts, pieces=MARKS):
    """With a few pieces put in, taken out or replaced."""
    text = draw(texts)
    for _ in range(draw(st.integers(1, 2))):
        at = draw(st.sampled_from(range(len(text) + 1)))
        text = text[:at] + draw(st.sampled_from(["", *pieces])) + text[at + draw(st.sampled_from([0, 1, 7])) :]
    return text
