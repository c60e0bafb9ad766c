"""Notes that say which part of them is safe to publish."""

from typing import Self


class PublicNote(str):
    """A note whose opening quotes none of the user's data, so that `--redact` keeps it.

    It is text, as `Reporter.note` expects. A note that is a plain `str` is hidden whole.
    """

    public: str

    def __new__(cls, public: str, private: str = "") -> Self:
        note = super().__new__(cls, public + private)
        note.public = public
        return note
