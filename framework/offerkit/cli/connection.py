"""What the commands that call a server share: the client, and the argument APP."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from offerkit.model.errors import (
    ConflictError,
    ForbiddenError,
    InputError,
    NotFoundError,
    OperationError,
)
from offerkit.service.interpreter import tune_for_calls

if TYPE_CHECKING:
    from offerkit.client.client import Client


@contextmanager
def connect() -> Iterator["Client"]:
    """A server's refusal of a well-formed request exits as a failure, not as bad input."""
    from offerkit.client.client import Client

    try:
        with Client() as client:
            tune_for_calls()
            yield client
    except (ConflictError, ForbiddenError, NotFoundError) as refusal:
        raise OperationError(str(refusal)) from None


def complete(start: str) -> list[str]:
    try:
        with connect() as client:
            runs = client.applications(limit=1000)["applications"]
    except (InputError, OperationError):
        return []
    return sorted({run["name"] for run in runs if run["name"].startswith(start)})


App = Annotated[
    str, typer.Argument(metavar="APP", help="A name, or a run's id.", autocompletion=complete)
]
