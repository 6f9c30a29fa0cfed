"""Pieces of the text that commands and reports show."""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Users' text must not reach a terminal as a control sequence."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
