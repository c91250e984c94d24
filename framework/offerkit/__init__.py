"""offerkit places executors on a cluster. The names in `__all__` are its public Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from offerkit.client.client import Client
    from offerkit.client.errors import NoAnswerError, UnavailableError
    from offerkit.model.errors import (
        ConflictError,
        ForbiddenError,
        InputError,
        NotFoundError,
        OperationError,
    )
    from offerkit.simulation.simulate import simulate

__all__ = [
    "Client",
    "ConflictError",
    "ForbiddenError",
    "InputError",
    "NoAnswerError",
    "NotFoundError",
    "OperationError",
    "UnavailableError",
    "simulate",
]

_HOMES = dict.fromkeys(__all__, "model.errors") | {
    "Client": "client.client",
    "NoAnswerError": "client.errors",
    "UnavailableError": "client.errors",
    "simulate": "simulation.simulate",
}


def __getattr__(name: str) -> Any:
    # Late, so that the command line starts without numpy and pydantic.
    if name not in _HOMES:
        raise AttributeError(f"module 'offerkit' has no attribute {name!r}")
    return getattr(import_module(f"offerkit.{_HOMES[name]}"), name)
