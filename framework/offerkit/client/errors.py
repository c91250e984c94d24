"""What only a caller of the server can meet."""

from offerkit.model.errors import OperationError


class UnavailableError(OperationError):
    """No server answers, or it says to try again later."""


class NoAnswerError(UnavailableError):
    """The request went out, so the server may have carried it out."""


class UnreachableError(UnavailableError):
    """The request did not go out."""


class SilenceError(NoAnswerError):
    """The server took the request, and said nothing in time."""


class StandbyError(UnavailableError):
    """The server does not lead, and has carried nothing out."""

    def __init__(self, message: str, leader: str | None = None) -> None:
        super().__init__(message)
        self.leader = leader
