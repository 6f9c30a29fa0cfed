"""Reading text a line at a time, in bounded memory however long a line is."""

from collections.abc import Iterator

from app.domain.errors import InvalidError

MAX_RECORD_LENGTH = 2_000_000  # a row or line this long is rejected
MAX_UNBROKEN_LENGTH = 64_000_000  # a line or JSON value this long stops the import


def lines_of(pieces: Iterator[str]) -> Iterator[str]:
    """Of a line that is too long for a record, only the first piece."""
    for number, line in enumerate(pieces, 1):
        if line[-1] != "\n":
            length = len(line)
            for piece in pieces:
                if (length := length + len(piece)) > MAX_UNBROKEN_LENGTH:
                    raise InvalidError(
                        f"line {number} has over {MAX_UNBROKEN_LENGTH:,} characters, "
                        f"and a record must have under {MAX_RECORD_LENGTH:,}"
                    )
                if piece[-1] == "\n":
                    break
        yield line
