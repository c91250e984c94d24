"""Room held for an ask that does not fit yet."""

from msgspec import Struct


class Reservation(Struct, gc=False, omit_defaults=True):
    run: str
    application: str
    group: str
    node: str
    start: float
    score: float  # The shortfall when it was made, as a share of the node.
    ask: str  # The id of the ask that it was made for.
    members: tuple[str, ...]  # That of each executor's ask. Only a gang's has several.
    whole: bool  # False only in stored state whose gang held less than it needs.
    end: float | None = None
    outcome: str | None = None
    first: bool = False  # Its gang is first in line, and beyond `max_fraction`.
    patience: float | None = None  # Seconds from `start` for which it may gain nothing.
    yields_below: int = (
        0  # Runs of its queue with a lower sequence may make their first start here.
    )


class LimitReservation(Struct, frozen=True, omit_defaults=True):
    """A place under the limits of one queue."""

    ask: str
    amounts: dict[str, int]  # By what each limit counts.
    since: float
    renewed: float
    score: float  # The shortfall then, as shares of the limits.
    gpu_equivalents: dict[str, int] = {}  # Those with which `amounts` were counted.


class Promise(Struct):
    """Room that is kept for an ask: one entry of `nodes` for each executor."""

    ask: str
    nodes: tuple[str, ...]
    until: float
