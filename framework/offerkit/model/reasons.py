"""Why a node does not take an ask, and why an offer is declined."""

from enum import StrEnum

from msgspec import Struct


class Reason(StrEnum):
    NOTHING_WANTED = "nothing-wanted"
    PAUSED = "paused"
    BLOCKED = "blocked"
    UNSCHEDULABLE = "unschedulable"
    LABELS = "labels"
    CONSTRAINTS = "constraints"
    TAINTS = "taints"
    GPU_VENDOR = "gpu-vendor"
    GPU_MODEL = "gpu-model"
    TOO_SMALL = "too-small"
    PORT_RANGE = "port-range"
    SET_ASIDE = "set-aside"
    MAX_PER_NODE = "max-per-node"
    PORT_TAKEN = "port-taken"
    AFFINITY = "affinity"
    ANTI_AFFINITY = "anti-affinity"
    SPREAD = "spread"
    VOLUME = "volume"
    QUEUE_LIMIT = "queue-limit"
    GANG = "gang"
    TOO_FULL = "too-full"
    RESERVED = "reserved"
    NOT_OFFERED = "not-offered"
    HELD_TOO_LONG = "held-too-long"


# These stand until the node itself or the set of asks changes.
LASTING = frozenset(
    {
        Reason.NOTHING_WANTED,
        Reason.PAUSED,
        Reason.BLOCKED,
        Reason.UNSCHEDULABLE,
        Reason.LABELS,
        Reason.CONSTRAINTS,
        Reason.TAINTS,
        Reason.GPU_VENDOR,
        Reason.GPU_MODEL,
        Reason.TOO_SMALL,
        Reason.PORT_RANGE,
    }
)

_PHRASES = {
    Reason.BLOCKED: "ruled out, as {}",
    Reason.UNSCHEDULABLE: "cordoned",
    Reason.LABELS: "not matching the selector or affinity",
    Reason.CONSTRAINTS: "not matching the constraints",
    Reason.TAINTS: "with a taint that is not tolerated",
    Reason.GPU_VENDOR: "with GPUs of another vendor",
    Reason.GPU_MODEL: "with another GPU model",
    Reason.TOO_SMALL: "with too little {} even when empty",
    Reason.PORT_RANGE: "not offering port {}",
    Reason.SET_ASIDE: "set aside after repeated failures",
    Reason.MAX_PER_NODE: "at max_per_node",
    Reason.PORT_TAKEN: "with port {} taken",
    Reason.AFFINITY: "not near the pods that its affinity wants",
    Reason.ANTI_AFFINITY: "ruled out by anti-affinity",
    Reason.SPREAD: "ruled out by topology spread",
    Reason.VOLUME: "out of reach of volume {}",
    Reason.QUEUE_LIMIT: "beyond the queue's limit",
    Reason.TOO_FULL: "with too little free {}",
    Reason.RESERVED: "reserved for another ask",
    Reason.NOT_OFFERED: "not on offer at the moment",
}


def phrase(reason: Reason, subject: str) -> str:
    """Describes a node that the reason rules out."""
    return _PHRASES[reason].format(subject)


class Obstacle(Struct, frozen=True):
    """The nodes that one reason rules out. Each node counts once, for its first reason."""

    reason: Reason
    subject: str  # The resource or port, where the reason has one.
    nodes: int

    def __str__(self) -> str:
        return f"{self.nodes} {phrase(self.reason, self.subject)}"


class Wait(Struct, frozen=True):
    """Why one ask waits."""

    run: str
    application: str
    group: str
    count: int
    obstacles: tuple[Obstacle, ...]
    summary: str
    needs_node: bool  # A new node would help.


class Decline(Struct, gc=False):
    """One line of the decline ledger."""

    node: str
    reason: Reason
    count: int
    last: float
    refused_until: float | None = None  # Standing offers are never refused.
    application: str | None = None  # The waiting application that it was last judged for.
