"""Room held on a node for an ask that does not fit yet."""

from msgspec import Struct


class Reservation(Struct, gc=False, omit_defaults=True):
    run: str
    application: str
    group: str
    node: str
    start: float
    score: float  # The shortfall when it was made, as a share of the node.
    end: float | None = None
    outcome: str | None = None
    workload: str | None = None
