"""Cut what a program has said down to size. The ellipsis lets a secret be found that the cut has gone through."""


def start_of(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def end_of(text: str, width: int) -> str:
    return text if len(text) <= width else "…" + text[1 - width :]
