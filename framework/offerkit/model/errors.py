"""The errors that reach a user as one message."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, argument or request that cannot be used. The message says where and why."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class NotFoundError(InputError):
    """The request names something that does not exist."""


class ForbiddenError(InputError):
    """The caller may not do this."""


class ConflictError(InputError):
    """The request clashes with a live application."""


class LimitError(InputError):
    """The request would pass `server.max_executors`, and may be made again later."""

    def __init__(self, most: int) -> None:
        super().__init__(f"the server is at its limit of {most:,} live executors")


class FieldError(ValueError):
    """For a check of several fields, which knows the one to blame."""

    def __init__(self, cause: str, *location: str | int) -> None:
        super().__init__(cause)
        self.location = location


class OperationError(Exception):
    """The input was fine, but the work could not be done."""


def quote(value: object) -> str:
    """A user's value, short and free of control characters, for use in a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: list[str], most: int = 8) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if items[most:] else "")


def printable(text: str) -> str:
    """Another user's text as one line that cannot steer a terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def suggest(word: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown word: the near one, else the choices."""
    choices = sorted(known)
    near = get_close_matches(word[:100].lower(), choices, n=1)
    if near:
        return f"; did you mean {near[0]!r}?"
    return f"; known: {', '.join(choices)}" if 0 < len(choices) <= 12 else ""
