"""What a SELECT can do in MySQL and MariaDB besides reading. Its words show each, even where sqlglot cannot parse."""

from collections.abc import Sequence

_PHRASES = {
    ("INTO",): "INTO writes to a file, a variable or a table",
    ("@",): "a user variable holds state",
    ("FOR", "UPDATE"): "FOR UPDATE locks rows",
    ("FOR", "SHARE"): "FOR SHARE locks rows",
    ("LOCK", "IN"): "LOCK IN SHARE MODE locks rows",
    ("NEXT", "VALUE", "FOR"): "NEXT VALUE FOR moves a sequence",
}
_FUNCTIONS = {
    **dict.fromkeys(("GET_LOCK", "RELEASE_LOCK", "RELEASE_ALL_LOCKS"), "works on locks"),
    **dict.fromkeys(("NEXTVAL", "SETVAL"), "moves a sequence"),
    "LOAD_FILE": "reaches the server's files",
}


def objection(words: Sequence[str]) -> str | None:
    """Return why these tokens, which are in upper case, are more than a read. Return None if they are not."""
    for index, word in enumerate(words):
        for phrase, reason in _PHRASES.items():
            if word == phrase[0] and tuple(words[index : index + len(phrase)]) == phrase:
                return reason
        if word == "(" and index > 0:
            function = words[index - 1].strip("`")
            if function in _FUNCTIONS:
                return f"{function}() {_FUNCTIONS[function]}"
    return None
