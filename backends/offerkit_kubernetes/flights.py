"""Launches on their way, alone or in a convoy."""

from msgspec import Struct

from offerkit.model.commands import Launch
from offerkit.model.events import ExecutorChanged
from offerkit.model.resources import GPU, PODS
from offerkit_kubernetes.dra.plans import Plan


class Flight(Struct, eq=False):
    """A launch that the view does not show yet."""

    launch: Launch
    namespace: str
    name: str
    uid: str  # Its pod's. Empty until that has been made.
    amounts: dict[str, int]
    chosen: dict[str, str] = {}  # The existing volumes that are kept for its claims.
    parked_until: float | None = None  # While its volumes are being made.
    sending: bool = False  # The write that gives it its node.
    sent: bool = False
    convoy: "Convoy | None" = None  # The rest is for a flight that has one.
    plan: Plan | None = None
    writing: bool = False  # A writer is at its resource claims.
    written: set[str] | None = None  # Those that it may have changed, once it has begun.
    end: ExecutorChanged | None = None  # What the core will be told once it has been undone.

    @property
    def id(self) -> str:
        return self.launch.attempt.id


class Convoy(Struct, eq=False):
    """Flights of which none gets its node until all have their devices: a gang, or just one."""

    flights: list[Flight]
    unready: set[str]  # The attempts whose resource claims the watch has yet to show.
    undoing: set[str] = set()
    cause: Flight | None = None  # The first that had to turn back.
    cleared: bool = False  # Its flights may be sent.


def counted_amounts(launch: Launch) -> dict[str, int]:
    """What a launch takes of its node, apart from devices that are listed one by one."""
    shape = launch.group.shape
    amounts = dict(shape.resources) | {PODS: 1}
    for grant in launch.attempt.grants:
        if not grant.claim:
            amounts.pop(grant.request, None)
    if shape.rules.claimed_gpu:
        amounts.pop(GPU, None)
    return amounts
