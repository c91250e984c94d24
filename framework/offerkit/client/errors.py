"""What only a caller of the server can meet."""

from offerkit.model.errors import OperationError


class UnavailableError(OperationError):
    """No server answers, or it says to try again later."""


class NoAnswerError(UnavailableError):
    """The request went out, so the server may have carried it out."""
