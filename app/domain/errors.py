"""Failures that a user can act on. The API turns them into problem documents, the CLI into one line."""

from typing import TypeVar

Row = TypeVar("Row")


class CrowdRecError(Exception):
    """Its message names the cause and holds no secret."""


class InvalidError(CrowdRecError):
    """The input breaks a rule."""


class NotFoundError(CrowdRecError):
    """Nothing has that id."""


class ConflictError(CrowdRecError):
    """The request is sound, but the current state does not allow it."""


class UnavailableError(CrowdRecError):
    """A database, Redis or the disk cannot be used just now; the same call may work later."""


def found(row: Row | None, kind: str) -> Row:
    if row is None:
        raise NotFoundError(f"no {kind} has this id")
    return row
